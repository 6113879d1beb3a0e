"""The package's public names, which load on first use."""

import pytest

import ofpipe


def test_every_public_name_loads_and_is_listed():
    assert all(getattr(ofpipe, name) is not None for name in ofpipe.__all__)
    assert {*ofpipe.__all__, "__version__"} == {*dir(ofpipe)}


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'ImageLoder'"):
        _ = ofpipe.ImageLoder
