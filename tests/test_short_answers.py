import pytest

from generation.grading.short_answers import chosen_letter, normalise_words, short_answer, without_restatement
from generation.problems.problem import Problem
from tests.test_evaluation import attempt

CHOICES = ("a garden", "the Moon", "school")


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("(c) school", "C"),
        ("The answer is **B**.", "B"),
        ("Answer: C. school\nBecause children go there.", "C"),
        ("<think>A, surely?</think>\\boxed{\\text{B}}", "B"),
        ("Moon.", "B"),
        ("A garden", "A"),
        ("A school", "C"),
        ("A long way off", None),
        ("A, B", None),
        ("E", None),
        ("", None),
    ],
)
def test_the_chosen_option(reply, letter):
    assert chosen_letter(reply, CHOICES) == letter


@pytest.mark.parametrize(
    ("reply", "gold", "same"),
    [
        ("The Río-Negro.\nIt is in Brazil.", "rio negro", True),
        ("The answer is U.S.A.", "USA", True),
        ("Lyon or Paris", "Paris", False),
        ("The", "A", False),
    ],
)
def test_exact_match(reply, gold, same):
    assert (normalise_words(short_answer(reply)) == normalise_words(gold)) is same


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("The bridge in Lisbon was designed by Steinman.", "Steinman."),
        ("It is the Bank of America.", "Bank of America."),
        ("Lisbon Bridge Company", "Lisbon Bridge Company"),
        ("It was not Eiffel.", "not Eiffel."),
        ("Love Is Blind", "Love Is Blind"),
    ],
)
def test_an_opening_that_repeats_the_question_is_dropped(reply, answer):
    assert without_restatement(reply, "who designed the bridge in lisbon?") == answer


def test_any_listed_answer_is_right_and_options_are_never_paraphrased(project):
    project.server.intercept = lambda body, _: "Bern" if "Question: " in str(body) else None
    assert attempt(project, "original", Problem("q", "Name a Swiss city.", ("Basel", "Bern"), kind="qa")).correct
    made = attempt(project, "top_n:1", Problem("c", "Where is it?", ("B",), ("Oslo", "Bern"), kind="choice"))
    assert made.correct
    assert made.plan.prompts[0].endswith("A. Oslo\nB. Bern")
    assert "Oslo" not in made.shown[0].text
