"""A moto server that notes each request as an IAM action on a resource, to hold it to a policy.

moto's own recorder garbles requests that arrive together.
"""

import json
import re
import sys
import threading
from fnmatch import fnmatchcase
from io import BytesIO
from urllib.parse import parse_qs

ACCOUNT = "us-east-1:123456789012"
OPERATOR_KEY, MACHINE_KEY = "operator", "machine"
S3_ACTIONS = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "POST": "PutObject"}


def recorded_calls(path, access_key):
    """Every (action, resource) that was asked for with this key."""
    calls = map(json.loads, path.read_text().split("\n")[:-1])
    return {(action, resource) for key, action, resource in calls if key == access_key}


def refused(calls, policy):
    def allows(statement, action, resource):
        return action in statement["Action"] and any(
            fnmatchcase(resource, pattern) for pattern in statement["Resource"]
        )

    return {call for call in calls if not any(allows(s, *call) for s in policy["Statement"])}


def body(request):
    data = request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
    request["wsgi.input"] = BytesIO(data)
    return data.decode()


def s3_call(request):
    bucket, _, key = request["PATH_INFO"].lstrip("/").partition("/")
    method, query = request["REQUEST_METHOD"], request["QUERY_STRING"]
    options = set(parse_qs(query, keep_blank_values=True))
    if options == {"delete"}:
        return "DeleteObject", f"arn:aws:s3:::{bucket}/any-key"
    if not key and (method == "HEAD" or "list-type" in options):
        return "ListBucket", f"arn:aws:s3:::{bucket}"
    if not key or options - {"uploads", "uploadId", "partNumber"}:
        return f"{method}?{query}", request["PATH_INFO"]  # No policy allows what is unknown here.
    deletion = "AbortMultipartUpload" if "uploadId" in options else "DeleteObject"
    return S3_ACTIONS.get(method, deletion), f"arn:aws:s3:::{bucket}/{key}"


def autoscaling_call(request):
    form = {name: values[0] for name, values in parse_qs(body(request)).items()}
    if form["Action"].startswith("Describe"):
        return form["Action"], "*"
    group = f"autoScalingGroup:id:autoScalingGroupName/{form.get('AutoScalingGroupName')}"
    return form["Action"], f"arn:aws:autoscaling:{ACCOUNT}:{group}"


def json_call(field, arn):
    def read(request):
        action = request["HTTP_X_AMZ_TARGET"].partition(".")[2]
        return action, arn.format(json.loads(body(request)).get(field))

    return read


READERS = {
    "s3": s3_call,
    "autoscaling": autoscaling_call,
    "ssm": json_call("Name", f"arn:aws:ssm:{ACCOUNT}:parameter{{}}"),
    "logs": json_call("logGroupName", f"arn:aws:logs:{ACCOUNT}:log-group:{{}}:log-stream:any"),
}


def serve(port, path):
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import run_simple

    moto, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()

    def application(request, respond):
        signed = re.search(r"=(\w+)/\d+/[\w-]+/([\w-]+)/", request.get("HTTP_AUTHORIZATION", ""))
        if signed and signed[1] in (OPERATOR_KEY, MACHINE_KEY):
            key, service = signed.groups()
            action, resource = READERS[service](request) if service in READERS else ("?", "?")
            with lock, open(path, "a") as calls:
                calls.write(json.dumps([key, f"{service}:{action}", resource]) + "\n")
        return moto(request, respond)

    run_simple("127.0.0.1", port, application, threaded=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
