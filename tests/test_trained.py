from tests.trained import code_of

SOURCE = 'def twice(x):\n    """Doubles."""\n    return 2 * x  # a reason\n'


def test_only_a_change_of_code_trains_the_fixtures_again():
    assert code_of(SOURCE) == code_of("def twice(x):\n\n    return (2 * x)\n")
    assert code_of(SOURCE) != code_of(SOURCE.replace("2 *", "3 *"))
