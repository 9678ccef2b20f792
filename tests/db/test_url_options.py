"""Whoever asks for TLS gets it, or an error."""

from pathlib import Path

import pytest

from spystats.db import MysqlSettings
from spystats.sdk import ConfigError

URL = "mysql://spy:hunter2@db/stats"


def settings(options="", folder=Path(), **keys):
    return MysqlSettings.from_table({"url": URL + options, **keys}, folder)


@pytest.mark.parametrize(
    ("options", "keys", "error"),
    [
        ("?tls", {}, 'the option "tls" has no value'),
        ("?tls_ca=", {}, 'the option "tls_ca" has no value'),
        ("?ssl", {}, "unknown option"),
        ("?tls=false", {"tls": True}, '"tls" has one value in "url" and another as a key'),
    ],
)
def test_an_unclear_wish_for_tls_is_an_error(options, keys, error):
    with pytest.raises(ConfigError, match=error):
        settings(options, **keys)


def test_tls_verify_turns_tls_on_unless_it_is_turned_off():
    assert settings(tls_verify=True).tls
    assert settings("?tls_verify=false").tls
    assert settings("?tls=true", tls=True).tls
    assert not settings(tls_verify=True, tls=False).tls
    assert not settings().tls


def test_a_path_in_the_url_is_relative_to_the_config_file(tmp_path):
    (tmp_path / "ca.pem").touch()
    assert settings("?tls_ca=ca.pem", tmp_path).tls_ca == tmp_path / "ca.pem"


def test_another_librarys_url_is_told_what_differs():
    with pytest.raises(ConfigError, match="does not start with mysql://"):
        MysqlSettings(url=f"jdbc:{URL}")
