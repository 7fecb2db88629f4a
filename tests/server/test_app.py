import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest

from captioner import CaptionerError, Decoding
from captioner.errors import Setting
from captioner.server.access import Access
from captioner.server.schema import Answer

TOKEN = "0123456789abcdef"


def test_answers_equal_the_commands_rows(serve, command, trained, photos):
    client = serve()
    for query in ({}, {"top": 2, "min_length": 4}, {"sample": True, "seed": 3}):
        flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in query.items()]
        printed = command("caption", "--model", trained(), "--format=jsonl", *flags, *photos).out

        def post(photo, query=query):
            return client.post("/caption", params=query, content=photo.read_bytes()).json()

        with ThreadPoolExecutor(len(photos)) as pool:
            answers = list(pool.map(post, photos))
        for answer, row in zip(answers, map(json.loads, printed.splitlines()), strict=True):
            assert answer.keys() == row.keys() - {"image"} <= Answer.model_fields.keys()
            assert answer["caption"] == row["caption"]
            assert answer["confidence"] == pytest.approx(row["confidence"], rel=0.1)
            assert len(answer.get("candidates", [])) == query.get("top", 0)


def test_a_form_and_a_chunked_body_equal_a_plain_body(serve, photos):
    client, picture = serve(), photos[0].read_bytes()
    plain = client.post("/caption", content=picture).json()
    assert plain["caption"]
    assert client.post("/caption", files={"any": ("a.txt", picture)}).json() == plain
    assert client.post("/caption", content=iter([picture[:99], picture[99:]])).json() == plain


def test_junk_is_refused_in_one_line(serve, photos):
    client, picture = serve(), photos[0].read_bytes()
    form = {"content-type": "multipart/form-data; boundary=x"}
    for request, status, cause in [
        ({}, 400, "no picture"),
        ({"content": b"hello"}, 422, "not a JPEG"),
        ({"content": picture[: len(picture) // 2]}, 422, "damaged"),
        ({"content": str(photos[0])}, 422, "not a JPEG"),  # A path is not followed.
        ({"content": b"junk", "headers": form}, 400, "form"),
        ({"content": b"--x\r\n", "headers": form}, 400, "no picture"),
        ({"files": [("a", picture), ("a", picture)]}, 400, "one picture"),
        ({"files": {"a": picture}, "data": {"beam": "1"}}, 400, "options in the query"),
        ({"content": picture, "params": {"beem": 1}}, 400, "beem: there is no such setting"),
        ({"content": picture, "params": {"beam": "wide"}}, 400, "beam: should be a valid integer"),
        ({"content": picture, "params": {"beam": 0}}, 400, "beam must be from 1"),
        ({"content": picture, "params": {"length_penalty": "nan"}}, 400, "must be from 0"),
        ({"content": picture, "params": {"prefix": "a red a red", "max_length": 2}}, 400, "prefix"),
    ]:
        response = client.post("/caption", **request)
        assert response.status_code == status and cause in response.json()["detail"], response.text
        assert "\n" not in response.json()["detail"]
    assert client.post("/caption", content=picture).status_code == 200


def test_settings_are_spelt_as_query_parameters(serve, model, photos):
    def refuse(*_, **__):
        raise CaptionerError(Setting("top_k"), " needs ", Setting("sample", True))

    model.check = refuse
    assert serve().post("/caption", content=photos[0].read_bytes()).json() == {"detail": "top_k needs sample=true"}


def test_health_and_the_description(serve):
    client = serve()
    assert client.get("/health").json()["status"] == "ok"
    paths = client.get("/openapi.json").json()["paths"]
    assert paths.keys() == {"/caption", "/health"}
    parameters = paths["/caption"]["post"]["parameters"]
    assert {each["name"]: each["schema"].get("default") for each in parameters} == {
        field.name: field.default for field in fields(Decoding)
    }


def test_a_large_body_is_refused_before_it_is_sent(serve, begin_upload):
    client = serve(body_bytes=1000)
    assert [begin_upload(client.base_url.port, length)[1] for length in (1000, 1001)] == [100, 413]
    assert client.post("/caption", content=iter([bytes(600)] * 2)).status_code == 413


@pytest.mark.parametrize("limit", [{"requests_in_hand": 1}, {"bytes_in_hand": 1000}])
def test_overload_is_refused_and_passes(serve, begin_upload, limit):
    client = serve(**limit)
    connection, _ = begin_upload(client.base_url.port, 900)
    connection.sendall(bytes(899))
    assert client.get("/health").status_code == 200
    busy = client.post("/caption", content=bytes(200))
    assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
    connection.sendall(bytes(1))
    assert b" 422 " in connection.recv(4096)
    assert client.post("/caption", content=bytes(200)).status_code == 422


def test_a_stalled_upload_loses_its_place(serve, begin_upload):
    port = serve(requests_in_hand=1, upload_seconds=0.3).base_url.port
    connection, _ = begin_upload(port, 900)
    assert b" 408 " in connection.recv(4096)
    assert begin_upload(port, 900)[1] == 100


def test_loopback_refuses_other_names_and_other_sites(serve):
    client = serve()
    for headers, allowed in [
        ({"host": "LOCALHOST:1"}, True),
        ({"host": "[::1]:1"}, True),
        ({"origin": f"http://127.0.0.1:{client.base_url.port}"}, True),
        ({"host": "localhost.example"}, False),
        ({"host": "photos.example", "sec-fetch-site": "same-origin"}, False),
        ({"origin": "http://127.0.0.1:1"}, False),
        ({"origin": "null"}, False),
        ({"sec-fetch-site": "same-site"}, False),
    ]:
        statuses = [client.get(path, headers=headers).status_code for path in ("/", "/health", "/openapi.json")]
        statuses += [client.post(path, headers=headers).status_code for path in ("/caption", "/card")]
        assert statuses == ([200, 200, 200, 400, 400] if allowed else [403] * 5), headers
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert (client.get("/", headers=link).status_code, client.post("/caption", headers=link).status_code) == (200, 403)


def test_a_token_guards_captioning(serve, photos):
    client = serve(TOKEN)
    for given, status in {"": 401, f"Bearer {TOKEN}x": 401, "Bearer é": 401, f"Bearer {TOKEN}": 200}.items():
        for path in ("/caption", "/card"):
            response = client.post(path, content=photos[0].read_bytes(), headers={"authorization": given.encode()})
            assert response.status_code == status
    assert client.get("/health").status_code == 200
    assert client.get("/openapi.json").json()["paths"]["/caption"]["post"]["security"]


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_other_addresses_need_a_good_token(address):
    for token in ("", "short", "é" * 16):
        with pytest.raises(CaptionerError, match="CAPTIONER_TOKEN"):
            Access(address, token)
    assert TOKEN not in repr(Access(address, TOKEN))
