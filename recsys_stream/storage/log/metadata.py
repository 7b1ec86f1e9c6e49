"""Version 10 of Kafka's Metadata request, the first whose reply has topic ids (KIP-516). aiokafka stops at 5.

Only its id shows that a topic was deleted and created again, after which the stored offsets mean nothing.
"""

import base64
from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema, TaggedFields

_ID_BYTES = 16
_TEXT = CompactString("utf-8")
_NODES = CompactArray(Int32)


class _TopicId:
    """A UUID, decoded to the text that Kafka's tools print. All zeros mean that there is none."""

    def encode(self, _: None) -> bytes:
        """Requests name their topics, so the id is always zero."""
        return bytes(_ID_BYTES)

    def decode(self, data: BytesIO) -> str:
        raw = data.read(_ID_BYTES)
        return base64.urlsafe_b64encode(raw).decode().rstrip("=") if any(raw) else ""


class _ResponseV10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), ("tags", TaggedFields)),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("topic", _TEXT),
                ("topic_id", _TopicId()),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", _NODES),
                        ("isr", _NODES),
                        ("offline_replicas", _NODES),
                        ("tags", TaggedFields),
                    ),
                ),
                ("authorized_operations", Int32),
                ("tags", TaggedFields),
            ),
        ),
        ("authorized_operations", Int32),
        ("tags", TaggedFields),
    )


class _RequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _ResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _TopicId()), ("topic", _TEXT), ("tags", TaggedFields))),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        ("tags", TaggedFields),
    )


class TopicsRequest(Request[MetadataRequest_v4 | _RequestV10]):  # type: ignore[misc]
    """Describes topics and never creates one. An older broker is asked in version 4, whose reply lacks the ids."""

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: type) -> Any:
        """The request in the version that aiokafka has agreed on with the broker."""
        if request_struct_class is MetadataRequest_v4:
            return MetadataRequest_v4(topics=self._topics, allow_auto_topic_creation=False)
        return _RequestV10(
            topics=[(None, topic, {}) for topic in self._topics],
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=False,
            include_topic_authorized_operations=False,
            tags={},
        )
