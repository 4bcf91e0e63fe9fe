"""Reading, writing and comparing text files."""


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def share_equal(hypotheses, references):
    return sum(a == b for a, b in zip(hypotheses, references, strict=True)) / len(references)
