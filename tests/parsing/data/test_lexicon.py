from loras_keras.parsing.data.lexicon import Lexicon


def test_a_synonym_is_found_when_its_accents_are_typed_as_separate_characters():
    lexicon = Lexicon(synonyms={"city": {"z\u00fcrich": "ZRH"}})
    assert lexicon.canonical("city", "Zu\u0308rich") == "ZRH"
