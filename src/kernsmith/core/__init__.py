"""Types, layouts, device limits and errors: plain values that need no device."""
