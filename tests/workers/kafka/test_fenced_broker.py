from types import SimpleNamespace


def test_a_topic_keeps_its_id_while_the_broker_names_no_controller(cluster):
    """As one does for a moment after it has stalled for longer than its session with the controller."""
    topics, admin = cluster.topics, cluster.topics.admin
    topic = topics.ensure(cluster.name, 1)

    def without_controller(*arguments, **options):
        metadata = admin.list_topics(*arguments, **options)
        metadata.controller_id = -1
        return metadata

    topics.admin = SimpleNamespace(list_topics=without_controller, describe_topics=admin.describe_topics)
    found, topics.admin = topics.find(cluster.name), admin
    assert topic.id
    assert found == topic
