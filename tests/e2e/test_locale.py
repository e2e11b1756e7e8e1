"""A program around the library may have chosen decimal commas. Settings keep their points."""

from harness import call, probe

SETTINGS = """\
[device cuda0]
memory = 1.5GiB

[prefill]
host_experts = 12.5%

[sampling]
temp = 0.6

[layers all, 12.5%-62.5%]
device = cuda0
"""


def test_settings_under_decimal_commas(tmp_path):
    (tmp_path / "map").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    numbers = 'decimal_point "<U002C>"\nthousands_sep ""\ngrouping -1'
    (tmp_path / "source").write_text(f"LC_NUMERIC\n{numbers}\nEND LC_NUMERIC\n")
    # Status 1 is a warning, about all that this locale leaves out.
    call("localedef", "-c", "-f", "./map", "-i", "./source", "./commas", cwd=tmp_path, status=1)
    (tmp_path / "my.ini").write_text(SETTINGS)
    env = {"LOCPATH": tmp_path, "LC_ALL": "", "LC_NUMERIC": "commas"}
    # glibc's newlocale never frees its copy of LOCPATH.
    (tmp_path / "leaks").write_text("leak:argz_add_sep\n")
    env["LSAN_OPTIONS"] = f"suppressions={tmp_path / 'leaks'}"
    assert probe("locale", tmp_path / "my.ini", env=env).stdout == "0,5\n" + SETTINGS
