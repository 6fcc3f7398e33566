"""The Python package as a wheel lays it out, made of links to the source and to a build."""

from conftest import ROOT


def link_package(build, folder):
    """Returns the folder to put on Python's path."""
    package = folder / "npus"
    package.mkdir()
    for source in [*ROOT.glob("driver/python/npus/*.py"), build / "libnpus.so"]:
        (package / source.name).symlink_to(source)
    return folder
