"""Markdown, with translators that need no model. A stock markdown-it judges the results."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import markdown
from laddernmt_fairseq.documents.inline import prose
from tests.support.rewriters import EN_DE, backwards, hostile, replacing, rewrite, shouted, texts, tried

PARSER = MarkdownIt("commonmark", {"tasklists": True, "alerts": True}).enable(["table", "strikethrough"])
PARSER.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
PARSER.use(dollarmath_plugin, allow_space=False, allow_blank_lines=False)
DEFINITION = '\n\n[ref]: /url "a dog"\n'
LEAVES = [
    "a dog",
    "runs",
    "é.",
    "`co de`",
    "$x$",
    "[ref]",
    "![a dog](a.png)",
    "<https://a.org>",
    "\\*",
    "&amp;",
    "<br>",
]
LEAVES += ["it[^1]", "www.a.org/b_c", "a \\| b"]
PAIRS = ["*{}*", "_{}_", "**{}**", "~~{}~~", '[{}](/a "a dog")', "[{}][ref]", "<b>{}</b>"]
lines = st.lists(
    st.sampled_from(LEAVES)
    | st.builds(str.format, st.sampled_from(PAIRS), st.sampled_from(["a dog", "a *dog* runs", "a `b`", '"a dog"'])),
    min_size=1,
    max_size=4,
).map(" ".join)
paragraphs = st.builds(str.join, st.sampled_from(["\n", "  \n", "\\\n"]), st.lists(lines, min_size=1, max_size=3))
LEAF_BLOCKS = ["# {}", "## {} ##", "{}\n===", "| {0} | b |\n|-|-|\n{0} | {0}", "```\n{}\n```", "<div>\n{}\n</div>"]


def contained(marker, block):
    return marker + block.replace(
        "\n", "\n" + {"> ": "> ", ">\t": ">\t", "[^1]: ": "    "}.get(marker, " " * len(marker))
    )


blocks = st.recursive(
    paragraphs | st.builds(str.format, st.sampled_from(LEAF_BLOCKS), lines),
    lambda inner: st.builds(contained, st.sampled_from(["> ", ">\t", "- ", "1. ", "[^1]: "]), inner),
    max_leaves=2,
)
documents = st.lists(blocks, min_size=1, max_size=3).map(lambda found: "\n\n".join(found) + DEFINITION)


def structure(source):
    """Return the blocks in order, with the kinds and targets of the markup in each."""

    def kind(token):
        if found := re.fullmatch(r"<(/?)(em|strong|del)>", token.content if token.type == "html_inline" else ""):
            return found[2].replace("del", "s") + ("_close" if found[1] else "_open"), None, ""
        code = token.content if token.type in ("code_inline", "math_inline", "fence", "code_block") else ""
        return token.type, token.attrGet("href") or token.attrGet("src"), code

    return [
        (kind(block), Counter(kind(token) for token in block.children or [] if token.type not in ("text", "softbreak")))
        for block in PARSER.parse(source)
    ]


def rendered(source):
    return " ".join(PARSER.render(source).split())


@tried
@given(documents)
def test_a_document_comes_back_with_only_the_changed_words(source):
    assert rewrite(markdown, source, list) == source
    changed = rendered(rewrite(markdown, source, replacing("dog", "DOG")))
    assert changed.replace("DOG", "dog").replace(" ", "") == rendered(source).replace(" ", "")


@tried
@given(documents, st.integers())
def test_no_translation_changes_the_structure_or_is_lost(source, seed):
    garble = hostile(seed)
    result = rewrite(markdown, source, lambda text: garble([*text, "§"]))
    assert structure(result) == structure(source) and result.count("§") == len(texts(markdown, source))


def test_only_the_prose_of_a_page_changes():
    source = """\
---
title: kept
---

#   word   #
word
====

> [!NOTE]
> word `kept` $kept$ <kbd>kept</kbd> {{ kept }} https://a.org/_kept_ :kept: [[kept]]

* [ ] word[^kept]
\t+ [x] word\\
\t  word <span title="word" class="kept">word</span>

word | word
:--|--:
`kept \\| kept` word | ![word](kept 'word') | kept

:::kept
word
:::

!!! kept
    word
???+ kept kept "word"

    word

        kept

    === "word"
        word

{% highlight kept %}
kept

kept
{% endhighlight %}
word
{{< highlight kept >}}kept{{< / highlight >}}

(kept)=
{% if kept %}word{% else %}word{% endif %}
{{< kept >}}word{{< /kept >}}

## word {#kept}

$$
kept
$$

    kept

<?php kept > kept ?>

<details open>
<summary>word</summary>

word [kept][other] [word [[other]] word](kept) [word][kept] [word](<kept> (word))

</details>

[kept]: kept
  "word"
[//]: # (kept)
[^kept]: word\r
\r
    word"""
    assert rewrite(markdown, source, shouted) == source.replace("word", "WORD")


@pytest.mark.parametrize("target", ["{{ site.url }}/a", '{{< ref "a.md" >}}', "/a/{% link a.md %}#b"])
def test_a_links_target_may_be_a_template(target):
    source = f"A [big *dog*]({target}) and [![a cat]({target})](b)."
    assert texts(markdown, source) == [f"A ⟦[⟧big ⟦*⟧dog⟦*⟧⟦]({target})⟧ and ⟦[⟧⟦![⟧a cat⟦]({target})⟧⟦](b)⟧."]
    assert rewrite(markdown, source, replacing("dog", "DOG")) == source.replace("dog", "DOG")


def test_a_translation_that_cannot_be_written_is_never_dropped_in_silence(monkeypatch):
    monkeypatch.setattr(markdown, "write_inline", lambda *given: None)
    with pytest.raises(Malformed, match="line 5: "):
        rewrite(markdown, "---\na: b\n---\n\na dog", shouted)


def test_a_br_ends_a_text_unless_its_sentence_runs_on():
    assert texts(markdown, "A dog<br>A cat<br/> sits") == ["A dog", "A cat⟦<br/>⟧ sits"]


@pytest.mark.parametrize("front", ["---\na: b\n---\n", "+++\na = 'b'\n\n[c]\n+++\n", "---\n---\n"])
def test_front_matter_stays(front):
    assert rewrite(markdown, f"{front}a dog", shouted) == f"{front}A DOG"


def test_a_wrapped_paragraph_is_one_text_and_is_wrapped_again():
    source = "> 1. A man in a *red\n>    shirt* is riding his bike to the park with\n> a dog.\n"
    assert texts(markdown, source) == ["A man in a ⟦*⟧red shirt⟦*⟧ is riding his bike to the park with a dog."]
    wanted = "> 1. A MAN IN A *RED SHIRT* IS RIDING HIS BIKE\n>    TO THE PARK WITH A DOG.\n"
    assert rewrite(markdown, source, shouted) == wanted
    assert rewrite(markdown, "A dog runs.\nA cat sits.", shouted) == "A DOG RUNS.\nA CAT SITS."


@pytest.mark.parametrize(
    "link, wanted", [("[ref]", "[REF][ref]"), ("[ref][]", "[REF][ref]"), ("![ref]", "![REF][ref]")]
)
def test_a_link_that_is_found_by_its_text_still_resolves(link, wanted):
    assert rewrite(markdown, f"{link}\n\n[ref]: /url", shouted) == f"{wanted}\n\n[ref]: /url"


@pytest.mark.parametrize(
    "source, words, wanted",
    [
        ("a _b_ c", ["x", "y", "z"], "x*y*z"),
        ("a *b* c", ["x", " y ", "z"], "x *y* z"),
        ("a **b** c", ["これは", "「犬」", "です"], "これ&#12399;**「犬」**&#12391;す"),
        ("a *b* c", ["2 * 3, a_b & ", "y", " [z]"], "2 * 3, a_b & *y* [z]"),
        ("a *b* c", ["*x* ", "y", " <b>"], "\\*x\\* *y* \\<b>"),
        ("a [b](c) d", ["1. Hi!", "y", "."], "1\\. Hi\\![y](c)."),
        ("a&nbsp;\\$ *b* c", ["$\xa0", "y", "."], "\\$&nbsp;*y*."),
    ],
)
def test_a_translation_is_escaped_only_as_far_as_it_must_be(source, words, wanted):
    given = iter(words)
    assert rewrite(markdown, source, lambda text: [next(given) if prose([part]) else part for part in text]) == wanted


@pytest.mark.parametrize(
    "source", ["*a* *b*", "`a` or `b`", "a *b* <!-- c --> d", "<b>\na dog\n</b> runs", "[^1] a: b", "\\ *a* b"]
)
def test_markup_may_move_to_any_place(source):
    result = rewrite(markdown, source, lambda text: [part for part in backwards(text) if part not in (" ", " or ")])
    assert structure(result) == structure(source) and result != source


@pytest.mark.parametrize("source", ["a\nb\0", "\n" + "> " * 100 + "a"])
def test_what_cannot_be_read_is_refused_by_line(source):
    with pytest.raises(Malformed, match="line 2: "):
        markdown.read(source, EN_DE)
