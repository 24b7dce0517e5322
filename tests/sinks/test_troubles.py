from ids_plugin.sinks.troubles import QUIET_SECONDS, Troubles


def test_a_flapping_receiver_is_reported_once_a_minute_and_ends_on_the_truth():
    troubles, reported = Troubles("sink"), []
    for second in range(5 * QUIET_SECONDS):
        if second < 2.5 * QUIET_SECONDS:
            troubles.note("sink_back" if second % 2 else "sink_away", "")
        reported += [code for code, _ in troubles.take(second)]
    assert reported == ["sink_away", "sink_back"] * 4


def test_a_return_is_not_reported_once_the_receiver_has_left_again():
    troubles = Troubles("sink")
    for code in ("sink_away", "sink_back", "sink_away"):
        troubles.note(code, "why")
    assert troubles.take(0) == [("sink_away", "sink: why")]
