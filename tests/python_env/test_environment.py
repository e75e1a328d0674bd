"""What is found, missing or ambiguous where no container could say: other systems, and open questions."""

import pytest

from imagepatch.errors import UsageError
from imagepatch.python_env.environment import Ambiguous, Environment, Found, Missing
from imagepatch.python_env.launch import Launch
from imagepatch.support.files import Change, Overlay
from imagepatch.support.memory_files import MemoryFiles
from tests.python_env.layouts import zipped
from tests.python_env.trees import PYTHON, SITE, VENV, VENV_SITE, environment, package, program, versions
from tests.support.images import symlink

FILE = "demo/core.py"
DEMO = package(SITE)
BOTH = PYTHON | VENV | DEMO | package(VENV_SITE)


def system_python(version, library="lib", site=""):
    return {
        f"/usr/bin/python{version}": program("\x7fELF"),
        "/usr/bin/python3": symlink(f"python{version}"),
        f"/usr/{library}/python{version}/os.py": "",
        f"/usr/{library}/python{version}/site.py": site,
    }


def serving_order(python, folders, **config):
    """Take away the copy that serves until none does."""
    order = []
    left = list(folders)
    while isinstance(found := environment(python, *map(package, left), **config).locate(FILE), Found):
        order.append(found.path.removesuffix(f"/{FILE}"))
        left.remove(order[-1])
    return order


@pytest.mark.parametrize("site", ["def getsitepackages(): 'dist-packages'", ""])
def test_debian_puts_local_first_and_ignores_site_packages(site):
    order = ["/usr/local/lib/python3.12/dist-packages", "/usr/lib/python3/dist-packages"]
    others = [SITE, "/usr/lib/python3.12/site-packages", "/usr/local/lib/python3.10/dist-packages"]
    assert serving_order(system_python("3.12", site=site) | {f"{order[1]}/x": ""}, order + others) == order


def test_fedora_has_lib64_and_a_local_prefix_that_goes_with_the_user_site():
    order = [
        f"{prefix}/{lib}/python3.12/site-packages"
        for prefix in ("/usr/local", "/usr")
        for lib in ("lib64", "lib")
    ]
    python = system_python("3.12", "lib64", "def getsitepackages(): 'RPM_BUILD_ROOT'")
    assert serving_order(python, order) == order
    assert serving_order(python, order, Entrypoint=["python3", "-s", "-m", "x"]) == order[2:]


def test_safe_path_is_unknown_to_older_pythons():
    trees = system_python("3.10"), package("/usr/lib/python3.10/site-packages"), package("/app")
    config = {"Entrypoint": ["python3", "-m", "x"], "WorkingDir": "/app", "Env": ["PYTHONSAFEPATH=1"]}
    assert environment(*trees, **config).locate(FILE).path == f"/app/{FILE}"


def test_a_venv_with_a_copied_interpreter_shows_its_version_by_its_folder():
    copied = {"/opt/venv/bin/python": program("\x7fELF")}
    assert environment(BOTH, copied, Env=["PATH=/opt/venv/bin"]).locate(FILE).path == f"{VENV_SITE}/{FILE}"


def test_a_found_file_has_its_module_and_distribution():
    metadata = {f"{SITE}/demo-1.0.dist-info/METADATA": ""}
    image = environment(PYTHON, DEMO, metadata, Cmd=["python3", "-sm", "demo"])
    found = image.locate("./demo//core.py")
    assert (found.path, found.module, found.distribution.version) == (f"{SITE}/{FILE}", "demo.core", "1.0")
    assert image.locate("demo/__init__.py").module == "demo"
    assert image.interpreter == "/usr/local/bin/python3"


class TestShadows:
    @pytest.mark.parametrize(
        "shadow",
        [
            "core/__init__.py",
            "core.cpython-312-x86_64-linux-gnu.so",
            "core.abi3.so",
            "core.so",
            "core/__init__.pyc",
        ],
    )
    def test_source_that_is_not_imported_is_not_found(self, shadow):
        missing = environment(PYTHON, DEMO, {f"{SITE}/demo/{shadow}": ""}).locate(FILE)
        other = f"{SITE}/demo/{shadow}"
        assert missing == Missing(f"Python imports {other} in place of {FILE}", [other], instead=other)

    @pytest.mark.parametrize(
        "beside", ["core.cpython-310-x86_64-linux-gnu.so", "core.pyc", "core/data.json", "core2.so"]
    )
    def test_these_hide_nothing(self, beside):
        assert environment(PYTHON, DEMO, {f"{SITE}/demo/{beside}": ""}).locate(FILE).path == f"{SITE}/{FILE}"

    @pytest.mark.parametrize(
        ("entry", "members", "imported"),
        [
            ("/app", {"/app/demo.py": ""}, "/app/demo.py"),
            ("/app", {"/app/demo/__init__.pyc": "", "/app/demo/core.pyc": ""}, "/app/demo/core.pyc"),
            ("/x.zip", {"/x.zip": zipped({"demo/__init__.py": "", FILE: ""})}, f"/x.zip/{FILE}"),
        ],
    )
    def test_an_earlier_entry_hides_the_source(self, entry, members, imported):
        missing = environment(PYTHON, DEMO, members, Env=[f"PYTHONPATH={entry}"]).locate(FILE)
        assert (missing.reason, missing.new_path) == (f"Python imports {imported} in place of {FILE}", None)

    def test_an_old_egg_moves_to_the_front(self):
        pth = "import sys; sys.__plen = len(sys.path)\n./demo-1-py3.12.egg\nimport sys; sys.__egginsert = 1\n"
        image = environment(
            PYTHON, DEMO, package(f"{SITE}/demo-1-py3.12.egg"), {f"{SITE}/easy-install.pth": pth}
        )
        assert image.locate(FILE).path == f"{SITE}/demo-1-py3.12.egg/{FILE}"
        assert versions(image, "demo") == ["1"]

    def test_an_earlier_package_without_the_file_is_not_skipped(self):
        missing = environment(PYTHON, DEMO, {"/app/demo/__init__.py": ""}, Env=["PYTHONPATH=/app"]).locate(
            FILE
        )
        assert (missing.reason, missing.new_path) == (f"{FILE} is not in /app/demo", f"/app/{FILE}")

    def test_frozen_modules_never_read_their_source(self):
        assert "compiled into the interpreter" in environment(PYTHON).locate("os.py").reason


class TestOtherFiles:
    @pytest.mark.parametrize(
        "file", ["demo/configs/E=8,N=1.5.json", "demo/core/x.cu", "demo/a.b/c.py", "x.txt"]
    )
    def test_data_follows_its_package(self, file):
        image = environment(
            BOTH, {f"{SITE}/{file}": "", f"{VENV_SITE}/{file}": ""}, Env=["PATH=/opt/venv/bin"]
        )
        assert image.locate(file) == Found(f"{VENV_SITE}/{file}")

    def test_data_in_two_portions_of_a_namespace(self):
        image = environment(PYTHON, {f"{SITE}/ns/x.json": "", "/app/ns/x.json": ""}, Env=["PYTHONPATH=/app"])
        assert image.locate("ns/x.json").copies == ["/app/ns/x.json", f"{SITE}/ns/x.json"]

    def test_an_absolute_path_has_a_module_only_when_it_is_imported(self):
        image = environment(
            BOTH, {"/opt/venv/lib64": symlink("lib"), "/app/x.py": ""}, Cmd=["/opt/venv/bin/python"]
        )
        found = image.locate(f"/opt/venv/lib64/python3.12/site-packages/{FILE}")
        assert (found.path, found.module) == (f"{VENV_SITE}/{FILE}", "demo.core")
        assert image.locate(f"{SITE}/{FILE}") == Found(
            f"{SITE}/{FILE}", shadowed_by=f"{VENV_SITE}/{FILE}", import_name=FILE
        )
        assert image.locate("/app/new.txt").new_path == "/app/new.txt"
        assert image.locate("/app") == Missing("/app is not a regular file")

    @pytest.mark.parametrize(
        "file", ["../etc/passwd", "demo/../../x", "a\0b", "", ".", "demo", "demo/core.py/x"]
    )
    def test_what_names_no_file_is_missing_and_cannot_be_written(self, file):
        assert environment(PYTHON, DEMO).locate(file).new_path is None


class TestMissing:
    def test_says_where_the_file_went(self):
        moved = {
            f"{SITE}/demo/{path}": "" for path in ("a/registry.py", "b/inputs/registry/__init__.py", "x.py")
        }
        missing = environment(PYTHON, DEMO, moved).locate("demo/inputs/registry.py")
        assert missing.candidates == [
            f"{SITE}/demo/b/inputs/registry/__init__.py",
            f"{SITE}/demo/a/registry.py",
        ]
        assert missing.new_path == f"{SITE}/demo/inputs/registry.py"

    def test_a_package_of_another_python_is_named_and_not_made_anew(self):
        missing = environment(PYTHON, VENV, package(VENV_SITE)).locate(FILE)
        assert (missing.candidates, missing.new_path) == ([f"{VENV_SITE}/{FILE}"], None)
        assert "`python`" in missing.reason

    @pytest.mark.parametrize(
        "file", ["plugin.py", "plugin/__init__.py", "demo/new/__init__.py", "plugin.pth"]
    )
    def test_a_new_file_is_found_where_it_was_to_go(self, file):
        image = environment(PYTHON, DEMO, {"/app/plugin/README": ""}, WorkingDir="/app")
        assert image.locate(file).new_path == f"{SITE}/{file}"
        changed = Overlay(image.files)
        changed.changes[f"{SITE}/{file}"] = Change(b"")
        assert Environment(changed, Launch(working_dir="/app")).locate(file).path == f"{SITE}/{file}"


class TestUnknownCommand:
    def test_the_python_on_path_decides(self):
        assert environment(BOTH, Cmd=["/bin/bash"]).locate(FILE).path == f"{SITE}/{FILE}"

    def test_a_copy_in_the_working_directory_may_serve(self):
        image = environment(PYTHON, DEMO, package("/app"), Cmd=["bash"], WorkingDir="/app")
        assert image.locate(FILE).copies == [f"/app/{FILE}", f"{SITE}/{FILE}"]
        assert isinstance(
            environment(PYTHON, DEMO, {"/app/demo/__init__.py": ""}, WorkingDir="/app").locate(FILE),
            Ambiguous,
        )

    def test_a_server_script_of_another_python_may_serve(self):
        image = environment(BOTH, {"/usr/local/bin/vllm": program("#!/opt/venv/bin/python\n")})
        assert image.locate(FILE).copies == [f"{VENV_SITE}/{FILE}", f"{SITE}/{FILE}"]

    def test_a_checkout_seen_from_its_parent_is_no_second_copy(self):
        checkout = package("/work/demo/python") | {
            "/work/demo/README.md": "",
            "/work/demo/python/demo/README.md": "",
        }
        finder = {
            f"{SITE}/demo.pth": "import __editable___demo_finder; __editable___demo_finder.install()",
            f"{SITE}/__editable___demo_finder.py": "MAPPING = {'demo': '/work/demo/python/demo'}",
        }
        image = environment(PYTHON, checkout, finder, WorkingDir="/work")
        for file in (FILE, "demo/__init__.py", "demo/README.md"):
            assert image.locate(file).path == f"/work/demo/python/{file}"
        assert image.locate("demo/new.py").new_path == "/work/demo/python/demo/new.py"

    @pytest.mark.parametrize(("version", "serving"), [("3.14", "/old"), ("3.15", "/new")])
    def test_a_start_file_replaces_the_code_of_its_pth_from_3_15_on(self, version, serving):
        site = f"/usr/lib/python{version}/site-packages"
        hooks = {
            f"{site}/demo.pth": "import _editable_old\n",
            f"{site}/demo.start": "\ufeff# comment:\n_editable_new:install\n",
            f"{site}/_editable_old.py": "MAPPING = {'demo': '/old/demo'}",
            f"{site}/_editable_new.py": "MAPPING = {'demo': '/new/demo'}",
        }
        image = environment(system_python(version), package("/old"), package("/new"), hooks)
        assert image.locate(FILE).path == f"{serving}/{FILE}"

    def test_without_its_config_any_venv_may_serve(self):
        both, one = environment(BOTH).files, environment(PYTHON, VENV, package(VENV_SITE)).files
        assert Environment(both, Launch(is_known=False)).locate(FILE).copies == [
            f"{VENV_SITE}/{FILE}",
            f"{SITE}/{FILE}",
        ]
        assert Environment(one, Launch(is_known=False)).locate(FILE).path == f"{VENV_SITE}/{FILE}"


class TestNoInterpreter:
    def locate(self, *roots):
        files = MemoryFiles({path: b"" for root in roots for path in package(root)})
        return Environment(files, Launch()).locate(FILE)

    def test_a_single_copy_is_taken(self):
        assert self.locate("/x/dist-packages", "/root/.cache/uv/a") == Found(
            f"/x/dist-packages/{FILE}", "demo.core"
        )

    def test_two_are_ambiguous(self):
        assert self.locate(SITE, "/x/dist-packages").copies == [f"{SITE}/{FILE}", f"/x/dist-packages/{FILE}"]

    def test_none_is_missing(self):
        assert self.locate("/src").candidates == [f"/src/{FILE}"]


class TestNamedPython:
    @pytest.mark.parametrize("python", ["/opt/venv/bin/python", "python"])
    def test_it_overrides_the_entrypoint(self, python):
        image = environment(BOTH, python=python, Cmd=["/usr/local/bin/python3"], Env=["PATH=/opt/venv/bin"])
        assert (image.locate(FILE).path, image.interpreter) == (f"{VENV_SITE}/{FILE}", "/opt/venv/bin/python")

    def test_it_keeps_what_is_known_of_its_command(self):
        image = environment(
            BOTH, package("/app"), python="python3.12", Cmd=["python3", "-m", "x"], WorkingDir="/app"
        )
        assert image.locate(FILE).path == f"/app/{FILE}"

    def test_it_must_exist(self):
        with pytest.raises(UsageError, match="no such interpreter"):
            environment(BOTH, python="/gone/python").locate(FILE)


class TestCodeThatChangesThePath:
    CODE = "import sys, os; sys.path.insert(0, os.environ['X'])\n"

    @pytest.mark.parametrize("place", [f"{SITE}/x.pth", f"{SITE}/sitecustomize.py", "/app/main.py"])
    def test_it_matters_only_with_a_copy_that_it_could_mean(self, place):
        harmless = BOTH | package("/root/.cache/uv/x") | package(f"{SITE}/demo") | package("/src/build/lib")
        members = {"/app/main.py": "", place: self.CODE}
        assert (
            environment(harmless, members, Cmd=["python3", "/app/main.py"]).locate(FILE).path
            == f"{SITE}/{FILE}"
        )
        ambiguous = environment(BOTH, members, package("/src"), Cmd=["python3", "/app/main.py"]).locate(FILE)
        assert ambiguous.copies == [f"/src/{FILE}", f"{SITE}/{FILE}"]
        assert place in ambiguous.reason

    def test_a_folder_inside_a_package_means_no_other_copy(self):
        pth = "import sys, os, dsl; sys.path.insert(0, os.path.join(dsl.__path__[0], 'python_packages'))"
        assert (
            environment(BOTH, package("/src"), {f"{SITE}/dsl.pth": pth}).locate(FILE).path == f"{SITE}/{FILE}"
        )

    def test_a_finder_is_never_run(self, tmp_path):
        finder = f"open({str(tmp_path / 'ran')!r}, 'w')\nMAPPING: dict = {{'demo': '/src/demo'}}"
        hook = {f"{SITE}/x.pth": "import __editable___x_finder", f"{SITE}/__editable___x_finder.py": finder}
        assert environment(PYTHON, package("/src"), hook).locate(FILE).path == f"/src/{FILE}"
        assert not list(tmp_path.iterdir())


class TestAPathFromTheTopOfACheckout:
    CHECKOUT = PYTHON | package("/work/python")

    def test_it_is_ambiguous_where_another_copy_serves(self):
        place = environment(self.CHECKOUT, DEMO, WorkingDir="/work").locate(f"python/{FILE}")
        assert place.copies == [f"{SITE}/{FILE}", f"/work/python/{FILE}"]

    def test_it_has_the_name_that_it_is_imported_by(self):
        image = environment(self.CHECKOUT, {f"{SITE}/demo.pth": "/work/python"}, WorkingDir="/work")
        assert image.locate(f"python/{FILE}") == Found(f"/work/python/{FILE}", "demo.core")


class TestIncompleteTrees:
    BARE_VENV = DEMO | package(VENV_SITE) | {"/opt/venv/pyvenv.cfg": VENV["/opt/venv/pyvenv.cfg"]}

    @pytest.mark.parametrize(
        "stub", ["", "#!/bin/sh\nexit 0\n", "#!/bin/false\n", "#!/usr/bin/env python3\n"]
    )
    def test_a_script_that_wraps_nothing_stands_for_the_interpreter(self, stub):
        image = environment(BOTH, {"/usr/local/bin/python3.12": program(stub)}, Cmd=["python3", "-m", "x"])
        assert image.locate(FILE).path == f"{SITE}/{FILE}"

    @pytest.mark.parametrize(
        "config", [{"Env": ["PATH=/opt/venv/bin:/bin"]}, {"Cmd": ["/opt/venv/bin/python"]}]
    )
    def test_a_venv_without_its_python_is_not_passed_over(self, config):
        assert environment(self.BARE_VENV, **config).locate(FILE).path == f"{VENV_SITE}/{FILE}"
        other = {"/bin/python3": symlink("/usr/local/bin/python3")}
        assert len(environment(self.BARE_VENV, PYTHON, other, **config).locate(FILE).copies) == 2

    def test_nor_is_it_in_a_tree_without_a_config(self):
        files = environment(self.BARE_VENV, PYTHON).files
        assert len(Environment(files, Launch(is_known=False)).locate(FILE).copies) == 2
