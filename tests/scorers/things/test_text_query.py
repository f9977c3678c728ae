from scorers.things.text_query import near_misses


def test_near_misses_change_a_colour_or_drop_a_detail():
    assert "a red bicycle" in near_misses("a blue bicycle")
    assert "a man in a hat" in near_misses("a man in a hat with a dog")
