import pytest

from kernsmith.bandwidth import custom
from kernsmith.bandwidth.grammar import Line, size_of


def census(letter, executes):
    """One NUMA node and two GPUs."""
    return () if letter in "IS" else range(1 if letter in "CH" else 2)


def parsed(text):
    return Line(text, "here", census).test()


@pytest.mark.parametrize(
    ("line", "expansion"),
    [
        ("1 4 R0G0->R0G0->R0G0", "G0,G0,G0"),
        ("1 8 (g1:g1:c0) note", "G1,G1,C0"),
        ("1 2 G*->G*->G1", "G0,G0,G1 G0,G1,G1 G1,G0,G1 G1,G1,G1"),
        ("1 2 C*->G*->G[1,0..1]", "C0,G0,G0 C0,G1,G0 C0,G0,G1 C0,G1,G1"),
        ("1 4 C0G*->G0->G0G1", "C0G0,G0,G0G1 C0G1,G0,G0G1"),
        ("2 6 N->R*G1->P* C0->C0->N0", "N,G1,P0 N,G1,P1 C0,C0,N"),
        ("1 4 G[3, 1] G0 N", "G1,G0,N G3,G0,N"),
        ("1 4 R[0,2]G0 D0.[0..1] F0", "G0,D0.0,F0 G0,D0.1,F0 R2G0,D0.0,F0 R2G0,D0.1,F0"),
        ("1 1 G0 i0a.1b G1", "G0,I0A.1B,G1"),
        ("1 4 N G0 N", "N,G0,N"),
        ("1 4 (G0->G0->G1)  4 CUs copy from G0 to G1", "G0,G0,G1"),
        ("1 4 (G0->G0->G1)  # was (G1->G1->G0)", "G0,G0,G1"),
        ("# 1 4 G0 G0 G0", ""),
        ("// 1 4 G0 G0 G0", ""),
        ("Copies from G0 to G1, on an MI300X", ""),
    ],
)
def test_expansion(line, expansion):
    assert " ".join(",".join(each.parts) for each in parsed(line)) == expansion


@pytest.mark.parametrize("indent", ["", " ", "\t  "])
def test_an_advanced_line_keeps_its_sign(indent):
    transfers = parsed(indent + "-2 (C0 D0 G0 1 3m) (G1 G1 N 16 0)")
    assert [(each.workers, each.nbytes) for each in transfers] == [(1, 3_145_728), (16, 0)]


def test_sizes():
    assert list(map(size_of, ["0", "12", "2k", "3M", "1G", "4MiB"])) == [
        0,
        12,
        2048,
        3 << 20,
        1 << 30,
        4 << 20,
    ]


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("2 4 G0 G0 G1", 13, "the source of transfer 2 of 2"),
        ("1 4 G[1..1] G0 G0", 6, "must rise"),
        ("1 4 G[0,x] G0 G0", 6, "neither an index nor a range"),
        ("1 4 G0 G0 G1 G1 G1 G0", 14, "more transfers follow"),
        ("1 4 (G0->G0->G1) and (G1->G1->G0)", 18, "more transfers follow"),
        ("1 4 G0 G0 G1 G1", 14, "more transfers follow"),
        ("1 4 (G0 G0 G1 8 1M)", 15, "negative count"),
        ("G0->G0->G1", 1, "looks like a test"),
        ("  l 4 G0 G0 G1", 3, "looks like a test"),
        ("\N{MINUS SIGN}1 (G0 G0 G1 4 1M)", 1, "looks like a test"),
        ("1,4,G0,G0,G1", 1, "looks like a test"),
        ("one 4 GO->G0->G1", 1, "looks like a test"),
        ("0 4 G0 G0 G1", 1, "at least one"),
        ("1 G0 G0 G1", 3, "expected the number of sub-executors"),
        ("1 -4 G0 G0 G1", 3, "negative"),
        ("1 4 G0X1 G0 G1", 7, "'X1' is no memory"),
        ("1 4 G0 H0 G1", 8, "'H0' is no executor"),
        ("1 4 G0 G0G1 G1", 10, "one executor"),
        ("1 4 G G0 G1", 6, "needs an index"),
        ("1 4 G0 I* G1", 8, "NIC"),
        ("-1 (G0 G0 G1 4 1001)", 16, "multiple of 4"),
        ("-1 (G0 G0 G1 4 1.5G)", 16, "not a size"),
        ("1 4 (G0 G0 G1)+100(G1 G1 G0)", 15, "round trips"),
        ("1 4 " + "G0" * 9 + " G0 N", 21, "at most 8 sources"),
        ("1 4 G[0..999999999] G0 N", 6, "limit of 4,096"),
        ("1 4 " + "G[0..99]" * 8 + " G0 N", 5, "limit of 4,096"),
        ("1 " + "9" * 5000 + " G0 G0 N", 3, "limit of 1,048,576"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_gives_the_column_and_the_cause(line, column, cause):
    with pytest.raises(ValueError, match=f"^here, column {column}: .*{cause}"):
        parsed(line)


CLEAN = (
    "# caf\N{LATIN SMALL LETTER E WITH ACUTE}\n## FIRST\n1 4 (G0->G0->G1)\n\n-1 (C0->D0->G0 1 2M)\n## END\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\t ").rstrip().encode(),
        CLEAN.replace("G", "g").replace("M", "m").replace(" (", "\N{NO-BREAK SPACE}(").encode(),
    ],
    ids=["BOM", "UTF-16", "Windows-1252", "CRLF", "CR", "indented", "typed"],
)
def test_how_a_file_was_saved_changes_nothing(saved, tmp_path):
    (path := tmp_path / "tests.cfg").write_bytes(saved)
    script = custom.read_file(path, census)
    assert script == custom.read_text(CLEAN, "clean", census)
    assert [(test.number, test.remarks) for test in script.tests] == [(1, ["## FIRST"]), (2, [])]
    assert script.closing_remarks == ["## END"]


def test_a_file_without_tests_or_beyond_the_limits_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no test"):
        custom.read_text("# nothing\n", "file", census)
    with pytest.raises(ValueError, match=r"line 2: .* longer than the limit"):
        custom.read_text("\n" + "G0" * custom.MOST_LINE_LENGTH, "file", census)
    (path := tmp_path / "large").write_bytes(bytes(custom.MOST_FILE_BYTES + 1))
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        custom.read_file(path, census)
