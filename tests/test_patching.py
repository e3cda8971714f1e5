import pytest

from invaract_dagster.patching import Patch, Patches, UnsupportedLibraryError


@pytest.fixture
def client():
    class Client:
        def send(self, command, retries=0):
            return command, retries

    return Client


def shout(original, self, command, *arguments, **keywords):
    return original(self, command.upper(), *arguments, **keywords)


def test_a_patch_gets_its_parameters_however_they_are_passed_and_is_undone(client):
    original = client.send
    patches = Patches("Lib 1", [Patch(client, "send", ("self", "command"), shout)])
    patches.install()
    patches.install()
    assert client().send("a", 1) == client().send(retries=1, command="a") == ("A", 1)
    patches.uninstall()
    assert client.send is original


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("post", ("self",), "it has no Client.post"),
        ("send", ("self", "plan"), r"takes \(self, command, retries\), not \(self, plan\)"),
    ],
)
def test_nothing_is_patched_if_one_function_has_moved(client, name, parameters, cause):
    original = client.send
    good, moved = Patch(client, "send", ("self",), shout), Patch(client, name, parameters, shout)
    with pytest.raises(UnsupportedLibraryError, match=f"Cannot guard writes on Lib 1: .*{cause}"):
        Patches("Lib 1", [good, moved]).install()
    assert client.send is original


def test_another_librarys_wrapper_outlives_ours(client):
    patches = Patches("Lib 1", [Patch(client, "send", ("self", "command"), shout)])
    patches.install()
    ours = client.send
    client.send = lambda *arguments, **keywords: ["theirs", ours(*arguments, **keywords)]
    patches.uninstall()
    assert client().send("a") == ["theirs", ("a", 0)]
    patches.install()
    assert client().send("a") == ["theirs", ("A", 0)]
