"""Every route that the client uses. A test holds them against the gateway's /openapi.json."""

from enum import Enum


class Route(Enum):
    """The method, and the path below /v1."""

    CREATE = "POST /sandboxes"
    FIND_CREATE = "GET /creates/{}"
    LIST = "GET /sandboxes"
    REMOVE_MANY = "DELETE /sandboxes"
    INSPECT = "GET /sandboxes/{}"
    REMOVE = "DELETE /sandboxes/{}"
    PAUSE = "POST /sandboxes/{}/pause"
    RESUME = "POST /sandboxes/{}/resume"
    SET_TTL = "PUT /sandboxes/{}/ttl"
    SET_NETWORK = "PUT /sandboxes/{}/network"
    SNAPSHOT = "POST /sandboxes/{}/snapshots"
    VERIFY = "POST /sandboxes/{}/verifications"
    TRAJECTORY = "GET /sandboxes/{}/trajectory"
    PORT = "GET /sandboxes/{}/ports/{}"
    CALL = "POST /calls"

    RUN = "POST /sandboxes/{}/commands"
    LIST_COMMANDS = "GET /sandboxes/{}/commands"
    WAIT = "GET /sandboxes/{}/commands/{}"
    OUTPUT = "GET /sandboxes/{}/commands/{}/output"
    STDIN = "POST /sandboxes/{}/commands/{}/stdin"
    RESIZE = "POST /sandboxes/{}/commands/{}/resize"
    KILL = "POST /sandboxes/{}/commands/{}/kill"

    READ_FILE = "GET /sandboxes/{}/file"
    WRITE_FILE = "PUT /sandboxes/{}/file"
    PACK = "GET /sandboxes/{}/archive"
    UNPACK = "PUT /sandboxes/{}/archive"
    LIST_ENTRIES = "GET /sandboxes/{}/entries"
    CHANGE_ENTRY = "POST /sandboxes/{}/entries"
    CAPTURE = "GET /sandboxes/{}/screen"
    SEND_INPUT = "POST /sandboxes/{}/screen/input"

    LIST_JOBS = "GET /jobs"
    INSPECT_JOB = "GET /jobs/{}"
    REMOVE_JOB = "DELETE /jobs/{}"
    PAUSE_JOB = "POST /jobs/{}/pause"
    RESUME_JOB = "POST /jobs/{}/resume"
    TAKE_LEASE = "PUT /jobs/{}/lease"
    RENEW_LEASE = "POST /jobs/{}/lease/renew"
    LIST_ROLLOUTS = "GET /jobs/{}/rollouts"
    START_ROLLOUT = "PUT /jobs/{}/rollouts/{}"
    WAIT_FOR_ROLLOUT = "GET /jobs/{}/rollouts/{}"
    CANCEL_ROLLOUT = "DELETE /jobs/{}/rollouts/{}"

    LIST_IMAGES = "GET /images"
    INSPECT_IMAGE = "GET /images/{}"
    PUT_IMAGE = "PUT /images/{}"
    REMOVE_IMAGE = "DELETE /images/{}"
    ADD_LAYER = "POST /layers"
    ADD_DISK = "POST /disks"

    CREATE_KEY = "POST /keys"
    LIST_KEYS = "GET /keys"
    OWN_KEY = "GET /keys/self"
    REVOKE_KEY = "DELETE /keys/{}"
    LIST_PROJECTS = "GET /projects"
    SET_PROJECT = "PATCH /projects/{}"
    REMOVE_PROJECT = "DELETE /projects/{}"

    def __init__(self, line: str) -> None:
        self.method, self.template = line.split()


WAITS_FOR_ROOM = frozenset(
    {Route.CREATE, Route.CALL, Route.VERIFY, Route.START_ROLLOUT, Route.RESUME}
)
"""These may wait for other requests to free a node, so they must leave those some connections."""
