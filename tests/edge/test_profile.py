import json

import pytest

from edge.errors import InputError
from edge.profile import Profile, load_profile, save_profile


@pytest.mark.parametrize("key", ["format_version", *Profile._fields])
def test_a_quoted_number_is_refused_by_its_name(tmp_path, key):
    path = tmp_path / "profile.json"
    save_profile(Profile(1.5, -4.0), str(path))
    assert load_profile(str(path)) == (1.5, -4.0)
    path.write_text(json.dumps(dict(json.loads(path.read_text()), **{key: "1"})))
    with pytest.raises(InputError, match=f"{key} is"):
        load_profile(str(path))
