from debias_jax.data.examples import TEXT_SEPARATOR, TextExample
from debias_jax.shortcuts import marks


def test_cues_are_found_in_both_texts_and_only_up_to_the_limit():
    texts = "Never mind.", "It is not so, and not else."
    locate, joined = marks.locator(["tokens:never,not"], ("a", "b")), TEXT_SEPARATOR.join(texts)
    found = [joined[start:end] for start, end in locate(TextExample("id", texts, "yes"), 14)]
    assert found == ["Never", "not"]
