from harness.cluster.roster import SILENT_SECONDS, Node, Roster, announce


def roster_of(folder, **rounds):
    for name, number in rounds.items():
        announce(str(folder), Node(name=name, address="127.0.0.1", round=number))
    return Roster.read(str(folder))


def names(nodes):
    return [node.name for node in nodes]


def test_the_host_does_not_depend_on_who_came_first(tmp_path):
    assert names(roster_of(tmp_path, b=1, a=1).team(2)) == ["a", "b"]


def test_no_team_until_everyone_has_followed_to_the_newest_round(tmp_path):
    assert roster_of(tmp_path, a=1, b=2).team(2) == []
    assert names(roster_of(tmp_path, a=2).team(2)) == ["a", "b"]


def test_a_silent_or_departed_host_gives_way(tmp_path):
    roster = roster_of(tmp_path, a=1, b=1, c=1, d=1)
    roster.records[0].seen -= SILENT_SECONDS + 1
    roster.records[1].state = "left"
    assert names(roster.team(2)) == ["c", "d"]
    assert roster.team(3) == []
