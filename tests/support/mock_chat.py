"""A chat API on loopback, for the harness's real client."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def anthropic_message(blocks, stop_reason="end_turn"):
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop_reason}


def options_in(request):
    content = request["messages"][-1]["content"]
    lines = (content if isinstance(content, str) else content[0]["text"]).split("\n")
    return [line[5:] for line in lines if line.startswith(("(A): ", "(B): "))]


def alphabetical(request):
    """Picks the option that comes first in the alphabet, wherever it is shown."""
    first, second = options_in(request)
    return "(A)" if first < second else "(B)"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize":
            self._respond(200, {"tokens": list(request["prompt"].encode())})
            return
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"] or self.headers["x-api-key"])
        answer = self.server.answer(request)
        complaint = {"error": f"no for {self.headers['Authorization']}"}
        if isinstance(answer, tuple):
            self._respond(*answer)
        elif isinstance(answer, int):
            self._respond(answer, complaint)
        else:
            self._respond(200, answer if isinstance(answer, dict) else completion(answer))

    def do_GET(self):
        """vLLM describes its tokenizer at /tokenizer_info."""
        self._respond(200, {"eos_token": "<|im_end|>", "chat_template": "{{ messages }}"})

    def _respond(self, status, content, headers=()):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def chat_server(answer=alphabetical):
    """`answer` turns a request into a reply's text, None, a body or a status.

    It may also give (status, body), or (status, body, headers).
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer, server.requests, server.keys = answer, [], set()
    server.url = f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
