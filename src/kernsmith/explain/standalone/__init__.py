"""The files of a reproducer, which an export copies. They import nothing of kernsmith's but each other."""
