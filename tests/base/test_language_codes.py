"""Which of a model's language codes serves the user's."""

from types import SimpleNamespace

import pytest

from laddernmt_fairseq.base.languages import closest_code, matching_codes
from laddernmt_fairseq.distillation.prompts import PROMPTS

CHINESE = "cmn cmn_Hans cmn_Hant lzh lzh_Hans yue yue_Hans yue_Hant"


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (CHINESE, {"zh-Hans": "cmn_Hans", "zh_CN": "cmn_Hans", "zh": "cmn_Hans", "zh-TW": "cmn_Hant", "cmn": "cmn"}),
        (CHINESE, {"yue": "yue", "zh-yue": "yue_Hant", "yue-CN": "yue_Hans", "zh-cmn-Hant": "cmn_Hant", "ja": None}),
        ("cmn cmn_Hans", {"zh-Hant": "cmn"}),
        ("zh zh_CN zh_TW", {"zh-Hant": "zh_TW", "zh-HK": "zh_TW", "zh-Hans-CN": "zh_CN", "zh": "zh"}),
        ("pob por", {"pt-BR": "pob", "pt_br": "pob", "pt": "por", "pt-PT": "por", "pt-AO": "por"}),
        ("pt pt_BR pt_PT", {"pob": "pt_BR", "por": "pt", "pt-PT": "pt_PT"}),
        ("de_AT de_DE", {"de": "de_DE"}),
        ("srp srp_Cyrl srp_Latn", {"sr": "srp_Cyrl", "sr-Latn": "srp_Latn", "sr@latn": "srp_Latn"}),
        ("bul bul_Latn jpn jpn_Hira", {"bg": "bul", "ja-JP": "jpn"}),
        ("pes prs", {"fa": "pes", "fa-IR": "pes", "fa-AF": "prs"}),
        ("pes_Arab prs_Arab", {"fa": "pes_Arab", "fa-AF": "prs_Arab"}),
        ("nno nob nor", {"nb": "nob", "no": "nor", "nn": "nno"}),
        ("nno nob", {"no": "nob"}),
    ],
)
def test_the_closest_code_wins_in_any_order(codes, expected):
    for order in codes.split(), codes.split()[::-1]:
        assert {lang: closest_code(lang, order) for lang in expected} == expected


@pytest.mark.parametrize(
    ("stated", "codes", "target", "expected"),
    [
        ("zho", CHINESE, "yue", ">>yue<< "),
        ("zho", CHINESE, "zh-Hans", ">>cmn_Hans<< "),
        ("zho", CHINESE, "de", None),
        ("ara", "ara arq arz", "arz", ">>arz<< "),
        ("msa", "ind zsm_Latn", "id", ">>ind<< "),
        ("pt", "pob por", "pt-BR", ">>pob<< "),
        ("zho", "", "yue", None),
    ],
)
def test_marians_tokens_say_what_it_writes(stated, codes, target, expected):
    vocabulary = [f">>{code}<<" for code in codes.split()]
    tokenizer = SimpleNamespace(source_lang="eng", target_lang=stated, get_vocab=lambda: vocabulary)
    prompt = PROMPTS["marian"](None, tokenizer, "en", target)
    assert (prompt and prompt.prefix) == expected
    assert PROMPTS["marian"](None, tokenizer, "fr", target) is None


@pytest.mark.parametrize(
    ("stated", "source", "is_taken"),
    [("zho", "yue", True), ("ara", "arz", True), ("nor", "nn", True), ("zho", "ja", False), ("yue", "zh", False)],
)
def test_marian_reads_each_member_of_its_macrolanguage(stated, source, is_taken):
    tokenizer = SimpleNamespace(source_lang=stated, target_lang="eng", get_vocab=list)
    assert bool(PROMPTS["marian"](None, tokenizer, source, "en")) == is_taken


@pytest.mark.parametrize(
    ("lang", "codes", "expected"),
    [("no", "en nb nn", "nb"), ("nb-NO", "en nor", "nor"), ("nb", "no_NO nb_NO", "nb_NO"), ("nn", "no nb", "")],
)
def test_norwegian_matches_bokmal_where_nothing_is_closer(lang, codes, expected):
    assert matching_codes(lang, tuple(codes.split())) == expected.split()
