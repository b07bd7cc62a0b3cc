"""Topic names, shared by the nodes and by bags."""

DETECTIONS = "detections"
VISIBILITY = "visibility"
RESTORED = "restored/image"
RESTORED_COMPRESSED = "restored/image/compressed"
RESTORED_INFO = "restored/camera_info"
PREVIEW = "preview/compressed"
CONTACTS = "contacts"
CONTACT_MOTION = "contacts/motion"
CONTACT_POINTS = "contacts/points"
CONTACT_MARKERS = "contacts/markers"
TF, TF_STATIC = "/tf", "/tf_static"


def get_camera_info_topic(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def join_topic(prefix: str, topic: str) -> str:
    return f"{prefix}/{topic}" if prefix else topic
