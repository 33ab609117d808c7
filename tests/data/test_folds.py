from debias_jax.data.sampling import assign_folds


def test_folds_are_even_and_keep_the_spellings_of_a_text_together():
    texts = [f"text {n}" for n in range(20)]
    folds = assign_folds([*texts, *(f" {text.upper()}" for text in texts)], 5)
    assert folds[:20] == folds[20:]
    assert [folds.count(fold) for fold in range(5)] == [8] * 5
