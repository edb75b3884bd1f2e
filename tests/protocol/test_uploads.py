import pytest
from hypothesis import given
from hypothesis import strategies as st

from hornbill.errors import InputError
from hornbill.protocol import uploads
from hornbill.protocol.limits import Limits, TooLargeError
from tests.protocol.mutations import mutated, seeded

KIND = b"multipart/form-data; boundary=edge"


def form(files):
    head = b'--edge\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    return b"".join(head + data + b"\r\n" for data in files) + b"--edge--\r\n"


def test_each_file_is_a_row():
    files = [b"a", b"\r\n--edg", b""]
    assert uploads.files(KIND, form(files), Limits(max_rows=3)) == files
    with pytest.raises(TooLargeError, match="--max_rows"):
        uploads.files(KIND, form(files), Limits(max_rows=2))


@seeded
@given(mutated(st.just(KIND)), mutated(st.just(form([b"a", b"b"]))))
def test_a_damaged_form_gives_files_or_an_input_error(kind, body):
    try:
        assert all(data in body for data in uploads.files(kind, body, Limits()))
    except InputError as error:
        assert "form" in str(error)
