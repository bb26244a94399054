-- A tuning database of format 1, which every later release must open whole. Never edit this file.
PRAGMA application_id = 1263748162;
PRAGMA user_version = 1;

CREATE TABLE sections (
    id INTEGER PRIMARY KEY,
    family TEXT NOT NULL, dtype TEXT NOT NULL, layout TEXT NOT NULL,
    vendor TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL, architecture TEXT NOT NULL,
    backend TEXT NOT NULL, precision TEXT NOT NULL, shape TEXT NOT NULL,
    origin TEXT NOT NULL, driver TEXT NOT NULL, generator INTEGER NOT NULL, variant TEXT NOT NULL,
    bucket TEXT NOT NULL, details TEXT NOT NULL, winner TEXT, choice TEXT, seconds REAL,
    UNIQUE (family, dtype, layout, vendor, name, type, architecture, backend, precision, shape,
            origin, driver, generator, variant));
CREATE INDEX by_device ON sections (family, dtype, name, architecture);
CREATE TABLE trials (
    section INTEGER NOT NULL REFERENCES sections, config TEXT NOT NULL,
    seconds REAL, status TEXT NOT NULL, detail TEXT NOT NULL,
    PRIMARY KEY (section, config)) WITHOUT ROWID;

INSERT INTO sections VALUES
    (1, 'copy', 'float32', 'flat aligned aligned', 'AMD', 'radeon one', 'gpu', 'gfx1100', 'opencl', '',
     '1000x1024', 'kernsmith', 'driver 1', 1, '', '1024x1024', '{}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":3}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":3}', 0.0011),
    (2, 'copy', 'float32', '', 'NVIDIA', 'geforce 1', 'gpu', 'sm_86', '', '',
     '1024x1024', 'clblast', 'OpenCL 3.0', 0, '{"kernel":"CopyMatrixFast"}', '1024x1024',
     '{"kernel": "CopyMatrixFast", "device": "NVIDIA GeForce 1"}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":5}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":5}', 0.003),
    (3, 'clblast:xdot', 'float64', '', 'ARM', '', 'gpu', '', '', '',
     '', 'clblast-table', '', 0, '', '', '{}', '{"WGS1":64}', NULL, NULL),
    (4, 'copy', 'float32', 'flat aligned aligned', 'AMD', '', 'gpu', 'gfx1100', '', '',
     '1000x1024', 'default', '', 1, '', '1024x1024',
     '{"shares": {"radeon one (gfx1100) opencl": 1.0}, "vendors": 1}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":3}',
     '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":3}', NULL);

INSERT INTO trials VALUES
    (1, '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":1}', 0.002, 'ok', ''),
    (1, '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":2}', NULL, 'wrong', 'off by one'),
    (1, '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":3}', 0.001, 'ok', ''),
    (1, '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":4}', NULL, 'hung', 'no answer'),
    (2, '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":5}', 0.003, 'ok', ''),
    (3, '{"WGS1":64}', NULL, 'ok', '');
