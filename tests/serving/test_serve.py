"""`laddernmt serve`, through real sockets."""

import asyncio
import json
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from aiohttp.test_utils import TestClient, TestServer
from libretranslatepy import LibreTranslateAPI

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.serving.access import Access
from laddernmt_fairseq.serving.api import Api
from laddernmt_fairseq.serving.languages import Detector, served_code
from laddernmt_fairseq.serving.limits import Limits
from laddernmt_fairseq.serving.models import Models
from laddernmt_fairseq.serving.parameters import Query
from laddernmt_fairseq.serving.service import SLICE_CHARACTERS, Service
from tests.support.files import lines_of
from tests.support.servers import FORM, JSON, MODEL, receive, renamed, serving

STORED = MODEL.parent
EN, DE = (lines_of(STORED / f"text.{lang}") for lang in ("en", "de"))
GOOD = dict(q=EN[0], source="en", target="de")
LIMITS = Limits(characters=20_000, texts=50)
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
UNSERVED = {
    "es": ("Spanish", "Mañana vamos a la playa con mis hermanos."),
    "fr": ("French", "Je voudrais réserver une table pour ce soir."),
    "it": ("Italian", "Questo libro è molto più interessante dell'altro."),
    "ja": ("Japanese", "駅はどこですか。"),
}


def multipart(fields):
    parts = (f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n' for name, text in fields.items())
    return "".join([*parts, "--b--\r\n"])


def head(length, *headers):
    lines = ["POST /translate HTTP/1.1", "Host: here", "Content-Type: application/json", f"Content-Length: {length}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode()


@pytest.fixture(scope="module")
def running():
    with serving(
        MODEL, f"--max-characters={LIMITS.characters}", f"--max-texts={LIMITS.texts}", "--timeout=2"
    ) as server:
        yield server
        server.process.terminate()
        # Nothing of all these requests is logged, neither their text nor an error.
        assert server.process.stderr.read() == "Finishing the requests in flight.\n" and server.process.wait() == 0


@pytest.fixture
def server(running):
    yield running
    assert running.translate(EN[0]) == {"translatedText": DE[0]}


@pytest.fixture(scope="module")
def translator():
    return Translator.load(MODEL)


def test_the_python_client_of_libretranslate_works(server, translator):
    client = LibreTranslateAPI(server.url)
    for lines, source, target in (EN, "en", "de"), (DE, "de", "en"):
        expected = translator.translate(lines, source)
        assert [client.translate(line, source, target) for line in lines] == expected
        assert [client.translate(line, "auto", target) for line in lines] == expected
        assert {client.detect(line)[0]["language"] for line in lines} == {source}
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": ["en"]},
    ]


def test_parameters_come_in_every_form(server, translator):
    query = dict(q="fünf eins drei ja", source="de", target="en")
    for path, body, headers in [
        ("", json.dumps(query), JSON),
        ("", json.dumps(query, ensure_ascii=False).encode("utf-8-sig"), JSON),
        ("", urlencode(query), FORM),
        ("", urlencode(query, encoding="latin-1"), {"Content-Type": f"{FORM['Content-Type']}; charset=ISO-8859-1"}),
        ("", multipart(query).encode(), MULTIPART),
        ("?" + urlencode(query), None, {}),
        ("?" + urlencode(query), None, JSON),
        ("?source=DE-at&target=eng&q=other", json.dumps({"q": query["q"], "format": None, "alternatives": ""}), JSON),
    ]:
        answer = server.send("POST", f"/translate{path}", body, headers)[:2]
        assert answer == (200, {"translatedText": translator.translate([query["q"]], "de")[0]})
    repeated = urlencode(GOOD | {"q": EN}, doseq=True)
    assert server.send("POST", "/translate", repeated, FORM)[1] == {"translatedText": DE}


@pytest.mark.parametrize("form", ["\n{}\n\n{}\n", "{}\r\n{}\r\n", "{}\r{}", "{}\u2028{}"])
def test_line_breaks_are_kept(server, form):
    assert server.translate(form.format(*EN))["translatedText"] == form.format(*DE)


def test_a_long_text_and_a_list_keep_their_order(server):
    assert server.translate("\n".join(EN * 50))["translatedText"] == "\n".join(DE * 50)
    assert server.translate([EN[1], "", EN[0]])["translatedText"] == [DE[1], "", DE[0]]
    assert server.translate([EN[0]])["translatedText"] == [DE[0]]


def test_html_is_translated_whole(server, translator):
    page = f'<p class="a\nb">{DE[0]}</p>\n<script>the English words of this code are not the text</script>'
    answer = server.translate(page, "auto", "en", format="html", alternatives=2)
    assert answer["translatedText"] == translator.translate([page], "de", format="html")[0] != page
    assert answer["detectedLanguage"]["language"] == "de" and answer["alternatives"] == []


@pytest.mark.parametrize(
    "text", ["<![x", "&#" + "9" * 5000 + ";", "<a " * 5000, "\0\u202e <b"], ids=lambda text: text[:4]
)
@pytest.mark.parametrize("form", ["text", "html"])
def test_odd_text_is_answered(server, text, form):
    assert server.translate(text, "auto", format=form)["detectedLanguage"]["language"] in ("en", "de")


def test_each_text_of_a_list_is_detected(server):
    answer = server.translate([DE[0], EN[1], DE[2], "7"], "auto", "en")
    assert answer["translatedText"][:3] == EN[:3]
    assert [found["language"] for found in answer["detectedLanguage"]] == ["de", "en", "de", "de"]
    assert [0 < found["confidence"] <= 100 for found in answer["detectedLanguage"]] == [True, True, True, False]
    assert server.post("/detect", q="12345")[1][0]["confidence"] == 0


@pytest.mark.parametrize("lang", UNSERVED)
def test_a_language_that_is_not_served_is_detected_and_refused_by_name(server, lang):
    name, text = UNSERVED[lang]
    (found,) = server.post("/detect", q=text)[1]
    assert found["language"] == lang and found["confidence"] > 50
    for q, form, subject in [
        (text, "text", "The text"),
        (f'<p class="{" ".join(EN)}">{text}</p>', "html", "The text"),
        ([*EN, text], "text", "Text 9 of the list"),
    ]:
        status, answer = server.post("/translate", q=q, source="auto", target="en", format=form)
        assert status == 400 and answer["error"].startswith(f"{subject} seems to be in {name}")


def test_short_text_leans_to_a_served_language_without_confidence(server):
    for text in "OK", "Hi", "Ja", "Hotel", "Hola", "Paris", "iPhone 15", "https://example.org/a?b=1":
        found = server.translate(text, "auto")["detectedLanguage"]
        assert found["language"] in ("en", "de") and found["confidence"] < 20, text


@pytest.mark.parametrize("encoding", ["latin-1", "cp850", "mac-roman"])
def test_a_request_that_is_not_in_its_character_set_is_refused(server, encoding):
    query = dict(q="fünf eins drei ja", source="de", target="en")
    for path, body, headers in [
        ("", urlencode(query, encoding=encoding), FORM),
        ("", urlencode(query, encoding=encoding), {"Content-Type": f"{FORM['Content-Type']}; charset=ascii"}),
        ("", "&".join(map("=".join, query.items())).encode(encoding), FORM),
        ("", multipart(query).encode(encoding), MULTIPART),
        ("", json.dumps(query, ensure_ascii=False).encode(encoding), JSON),
        ("?" + urlencode(query, encoding=encoding), None, {}),
    ]:
        for route in "/translate", "/detect":
            assert server.send("POST", route + path, body, headers)[0] == 400
    assert server.send("POST", "/detect", urlencode({"q": "100% \ufffd"}), FORM)[0] == 200


def test_alternatives_are_other_translations(server):
    texts = [" ".join(EN[row : row + 3]) for row in range(5)]  # Longer than the model knows, so it is unsure.
    plain = server.translate(texts)["translatedText"]
    for wanted in 1, 3:
        answer = server.translate(texts, alternatives=wanted)
        assert answer["translatedText"] == plain and any(answer["alternatives"])
        for best, others in zip(plain, answer["alternatives"], strict=True):
            assert len({best, *others}) == 1 + len(others) <= 1 + wanted


def test_an_answer_does_not_depend_on_other_requests(server, translator):
    texts = [" ".join(EN[row % 7 : row % 7 + 1 + row % 3]) for row in range(100)]
    with ThreadPoolExecutor(16) as pool:
        answers = [answer["translatedText"] for answer in pool.map(server.translate, texts)]
    assert answers == [translator.translate([text], "en")[0] for text in texts]


@pytest.mark.parametrize(
    "change, cause",
    [
        *(({name: value}, f"missing {name}") for name in GOOD for value in (None, "")),
        *(({"q": value}, "list of strings") for value in (0, 5, True, {"a": "b"}, [1], [None], [["a"]])),
        *(({name: value}, "one string") for name in ("source", "target", "format", "api_key") for value in (1, ["en"])),
        *(({"alternatives": value}, "whole number") for value in ("many", 1.5, True, [1], "²", 10**30)),
        ({"source": "fr"}, "'fr' is not supported"),
        ({"target": "auto"}, "'auto' is not supported"),
        ({"format": "pdf"}, "'pdf' format is not supported"),
        ({"q": "a\ud800"}, "not valid Unicode"),
        ({"q": ["a"] * (LIMITS.texts + 1)}, "51 texts exceed"),
        ({"q": ["a" * 10_000, "a" * 10_001]}, "20,001 characters exceed"),
    ],
)
def test_a_wrong_parameter_is_refused(server, change, cause):
    status, answer = server.post("/translate", **GOOD | change)
    assert status == 400 and cause in answer["error"]


@pytest.mark.parametrize(
    "body, headers, status",
    [
        *((body, JSON, 400) for body in (b'{"q": ', b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 5000)),
        (b"q=\xff", FORM, 400),
        (b"q=a", {"Content-Type": f"{FORM['Content-Type']}; charset=none"}, 400),
        (b"q=a", {"Content-Type": "multipart/form-data"}, 400),
        *(
            (body, MULTIPART, 400)
            for body in (b"q=a", b"--b\r\n\r\na\r\n--b--", b"--b\r\nno header\r\n\r\n", b"--b\r\nA: b\r\n\r\ncut")
        ),
        (b"not gzip", JSON | {"Content-Encoding": "gzip"}, 415),
        (b" " * (LIMITS.body_bytes + 1), JSON, 413),
        ([b" " * LIMITS.body_bytes] * 2, JSON, 413),  # In chunks, of no stated length.
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_or_huge_body_is_refused(server, body, headers, status):
    for path in "/translate", "/detect":
        found, answer, _ = server.send("POST", path, body, headers)
        assert found == status and answer["error"]


def test_a_text_at_the_limit_passes_in_its_longest_spelling(server):
    text = "\N{DOG}" * LIMITS.characters
    assert server.post("/detect", q=text)[0] == server.send("POST", f"/detect?{urlencode({'q': text})}")[0] == 200


def test_other_paths_and_methods_get_json_too(server):
    assert server.send("GET", "/health")[:2] == (200, {"status": "ok"})
    assert server.send("GET", "/none")[:2] == (404, {"error": "Not Found"})
    assert server.send("GET", "/translate")[:2] == (405, {"error": "Method Not Allowed: use POST"})


@pytest.mark.slow
def test_slow_broken_and_dropped_connections_end(server):
    body = json.dumps(GOOD).encode()
    with server.connect() as silent, server.connect(head(9)[:30]) as slow, server.connect(head(9) + b"{") as unfinished:
        for start in head(len(body))[:30], head(len(body)) + body[:9], head(len(body)) + body:
            server.connect(start).close()
        for start in b"POST /translate?q=private words HTTP/9\r\n\r\n", head("many"):
            with server.connect(start) as broken:
                assert b" 400 " in broken.recv(100)
        with server.connect(head(10**12)) as huge:
            assert receive(huge)[0] == 413
        assert server.translate(EN[1])["translatedText"] == DE[1]
        assert receive(unfinished)[0] == 408 and silent.recv(1) == slow.recv(1) == b""


def test_other_origins_are_refused_by_default(server):
    def ask(**headers):
        status, _, found = server.send("POST", "/translate", urlencode(GOOD), FORM | headers)
        assert "Access-Control-Allow-Origin" not in found
        return status

    assert ask(Origin="https://example.org") == ask(Origin="null") == 403
    assert ask(Origin=server.url) == ask(Origin="https://proxy.example", **{"Sec-Fetch-Site": "same-origin"}) == 200


def test_keys_origins_and_stopping(tmp_path):
    (tmp_path / "keys").write_bytes("# staff\r\n\r\nschlüssel \r\n".encode("utf-8-sig"))
    flags = ["--api-keys", tmp_path / "keys", "--allow-origin=https://Example.org/"]
    with serving(MODEL, *flags, LADDERNMT_API_KEYS="one, two") as server:
        for path in "/translate", "/detect":
            statuses = [server.post(path, **GOOD, api_key=key)[0] for key in ("schlüssel", "two", "", "on", "# staff")]
            assert statuses == [200, 200, 400, 403, 403]
        assert server.send("GET", "/languages")[0] == server.send("GET", "/health")[0] == 200
        for method, status in ("OPTIONS", 204), ("POST", 400):
            found, _, headers = server.send(method, "/translate", headers={"Origin": "https://example.org"})
            assert found == status and headers["Access-Control-Allow-Origin"] == "https://example.org"
            assert server.send(method, "/translate", headers={"Origin": "https://example.org.example"})[0] == 403

        body = json.dumps(GOOD | {"q": "\n".join(EN * 100), "api_key": "one"}).encode()
        with server.connect() as idle, server.connect(head(len(body), "Expect: 100-continue")) as in_flight:
            assert b"100 Continue" in in_flight.recv(100)
            server.process.send_signal(signal.SIGTERM)
            assert "Finishing" in server.process.stderr.readline()
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            in_flight.sendall(body)
            assert receive(in_flight)[:2] == (200, {"translatedText": "\n".join(DE * 100)})
            assert server.process.wait() == 0 and idle.recv(1) == b""


@pytest.fixture(scope="module")
def service():
    return Service([MODEL], threads=1, queue=2)


def test_long_requests_take_turns_hold_up_no_short_one_and_fill_their_queue(service, monkeypatch):
    go, calls, stock = threading.Event(), [], Translator.translate

    def held(self, lines, *args, **options):
        if len(lines) > 1:
            calls.append(lines[0])
            assert go.wait(60)
        return stock(self, lines, *args, **options)

    def long(line):
        return asyncio.create_task(service.translate(Query([line] * (3 * (SLICE_CHARACTERS // len(line))), "en", "de")))

    async def scenario():
        first, second = long(EN[0]), long(EN[1])
        with pytest.raises(UserError, match="queue of 2") as refusal:
            await long(EN[2])
        assert refusal.value.status == 429
        assert (await service.translate(Query([EN[3]], "en", "de")))[0].text == DE[3]
        go.set()
        await asyncio.gather(first, second)
        assert calls == [EN[0], EN[1]] * 3
        assert (await long(EN[2]))[0].text == DE[2]

    monkeypatch.setattr(Translator, "translate", held)
    try:
        asyncio.run(scenario())
    finally:
        go.set()


def test_a_form_takes_as_many_texts_as_the_limit_says(service):
    async def ask(count):
        async with TestClient(TestServer(Api(service, Limits(), Access()).application())) as client:
            return (await client.post("/detect", data=[("q", "a")] * count + [("api_key", "")])).status

    assert [asyncio.run(ask(Limits.texts + more)) for more in (0, 1, 100)] == [200, 400, 413]


def test_a_failure_is_logged_without_the_text(service, monkeypatch, caplog):
    async def ask():
        async with TestClient(TestServer(Api(service, LIMITS, Access()).application())) as client:
            response = await client.post("/translate", json=GOOD)
            return response.status, await response.json()

    monkeypatch.setattr(Translator, "translate", lambda self, lines, *args, **options: {}[lines[0]])
    status, answer = asyncio.run(ask())
    assert status == 500 and answer["error"] and "KeyError" in caplog.text and EN[0] not in caplog.text


def test_several_models_connect_through_a_shared_language(tmp_path):
    models = Models([MODEL, renamed(tmp_path, "pt_BR", "de"), renamed(tmp_path, "fi", "tr")], threads=1)
    assert models.targets("en") == ["de", "pt_BR"]
    assert models.translate(EN, "en", "pt_BR", "text") == EN and models.translate(EN, "pt_BR", "de", "text") == DE
    with pytest.raises(UserError, match="fi is not available as a target language from en"):
        models.translate(EN, "en", "fi", "text")


@pytest.mark.parametrize("name", ["ctc_model", "refining_model", "ctranslate2_model", "run"])
def test_every_engine_is_served(name):
    models = Models([STORED / name], threads=1)
    assert models.translate(EN, "en", "de", "text") == DE and models.other_decodings("en", "de")
    for decoding in models.other_decodings("en", "de"):
        assert len(models.translate(EN, "en", "de", "text", **decoding)) == len(EN)


@pytest.mark.parametrize(
    "served, expected",
    [
        (["en", "de"], {"de-DE": "de", "de_AT": "de", "DE": "de", "deu": "de", "en-US": "en", "d": None, "-": None}),
        (["zh", "pt_BR"], {"zh-Hans": "zh", "zh-CN": "zh", "cmn": "zh", "pt": "pt_BR", "pt-br": "pt_BR"}),
        (["zh_Hans", "pt_BR"], {"zh": "zh_Hans", "zh-TW": None, "pt-PT": None, "zh" + "-" * 99: None}),
        (["zho_Hant", "zho_Hans"], {"zh": "zho_Hans", "zh-CN": "zho_Hans", "zh-TW": "zho_Hant"}),
        (["pt_BR", "pt", "src"], {"pt": "pt", "pt-BR": "pt_BR", "pt-PT": "pt", "SRC": "src"}),
    ],
)
def test_a_code_gets_the_closest_served_one_that_it_does_not_contradict(served, expected):
    for code, closest in expected.items():
        if closest:
            assert served_code(code, served) == closest
        else:
            with pytest.raises(UserError, match="is not supported"):
                served_code(code, served)


def test_languages_are_detected_under_any_code():
    detector = Detector(["eng", "cmn_Hans"])
    assert [detector.detect(text).language for text in ("A dog runs.", "一只狗在跑。")] == ["eng", "cmn_Hans"]
    with pytest.raises(UserError, match="cannot detect src, pt, pt_BR"):
        Detector(["en", "src", "pt", "pt_BR"]).detect("A dog runs.")


def test_a_wrong_start_is_refused(tmp_path, refused, monkeypatch):
    (tmp_path / "keys").write_text("# none\n")
    damaged = shutil.copytree(MODEL, tmp_path / "damaged")
    (damaged / "en.ngrams").write_bytes(b"")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        start = ["serve", f"--port={taken.getsockname()[1]}"]
        assert "cannot listen on 127.0.0.1" in refused(*start, MODEL)
        assert "holds no key" in refused(*start, MODEL, "--api-keys", tmp_path / "keys")
        assert "a scheme and a host" in refused(*start, MODEL, "--allow-origin=example.org")
        assert "a second model for en-de" in refused(*start, MODEL, MODEL)
        assert "en.ngrams is damaged" in refused(*start, damaged)
        monkeypatch.setenv("LADDERNMT_API_KEYS", "")
        assert "holds no key" in refused(*start, MODEL)
