"""vLLM's and Tinker's protocols on loopback, in front of real models, with faults to turn on."""

import json
import random
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import numpy as np
import torch
from tinker.proto import tinker_public_pb2 as proto


@cache
def logprobs_after(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0, -1].double().log_softmax(-1).numpy()


class MockServer(ThreadingHTTPServer):
    """One serves a whole test session, since the SDK keeps its session for the process's life."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.numbers, self.results, self.lock = count(), {}, threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def serve(self, models, tokenizer):
        """The first of the models, which are given by name, is the base of the others."""
        self.models, self.tokenizer, self.base = dict(models), tokenizer, next(iter(models))
        self.scored, self.keys, self.samplers = [], set(), {}
        self.has_one_pass = True
        self.fault = lambda: None
        """It is called before each scoring, and may wait, or return a status to fail with."""
        self.distort = lambda logprob: logprob

    def add_noise(self, nats):
        draw = random.Random(0)
        self.distort = lambda logprob: logprob + draw.choice([-nats, nats])

    def score(self, name, tokens, candidates):
        with self.lock:
            self.scored.append((name, tuple(tokens)))
            row = logprobs_after(self.models[name], tuple(tokens))
            return [self.distort(float(row[token])) for token in candidates]

    def handle_error(self, *_):
        """A client that has timed out or been killed is gone before its answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/v1/models":
            parents = dict.fromkeys(server.models, server.base) | {server.base: None}
            self._respond({"data": [{"id": name, "parent": parents[name]} for name in parents]})
        elif self.path.startswith("/api/v1/samplers/"):
            self._respond({"sampler_id": "", "base_model": server.base})
        else:
            self._respond({}, 404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.rpartition("/")[2]
        key = self.headers["Authorization"] or self.headers["X-API-Key"]
        if route == "asample" and request["sampling_session_id"] not in self.server.samplers:
            self._respond({"detail": "an earlier test's request, which the SDK still retries"}, 400)
            return
        if route in ("completions", "asample"):
            self.server.keys.add(key)
            if status := self.server.fault():
                self._respond({"detail": f"no for {key}"}, status)
                return
        getattr(self, route, lambda _: self._respond({}))(request)

    def tokenize(self, request):
        tokenizer = self.server.tokenizer
        if tokenizer is None:
            self._respond({}, 404)
        else:
            self._respond({"tokens": tokenizer.encode(request["prompt"], add_special_tokens=False)})

    def completions(self, request):
        server, name, prompt = self.server, request["model"], request["prompt"]
        # The harness sends a batch of one prompt.
        tokens = prompt[0] if isinstance(prompt[0], list) else prompt
        if request.get("echo"):
            (last,) = server.score(name, tokens[:-1], tokens[-1:])
            values = [None, *[-7.0] * (len(tokens) - 2), last, -5.0]
            logprobs = {"token_logprobs": values, "top_logprobs": [{"x": -0.1}] * len(values)}
        else:
            asked = request["logprob_token_ids"] if server.has_one_pass else [0]
            pairs = zip(asked, server.score(name, tokens, asked), strict=True)
            logprobs = {"top_logprobs": [{f"token_id:{token}": value for token, value in pairs}]}
        usage = {"prompt_tokens": len(tokens)}
        self._respond({"choices": [{"index": 0, "logprobs": logprobs}], "usage": usage})

    def create_session(self, _):
        self._respond({"type": "create_session", "session_id": "session"})

    def session_heartbeat(self, _):
        self._respond({"type": "session_heartbeat"})

    def create_sampling_session(self, request):
        server, name = self.server, request.get("model_path") or request["base_model"]
        if name in server.models:
            server.samplers[sampler := str(next(server.numbers))] = name
            self._respond({"type": "create_sampling_session", "sampling_session_id": sampler})
        else:
            self._respond({"detail": "Checkpoint has expired"}, 404)

    def asample(self, request):
        server, result = self.server, proto.SampleResponse()
        name = server.samplers[request["sampling_session_id"]]
        *before, last = request["prompt"]["chunks"][0]["tokens"]
        result.sequences.add(stop_reason=proto.STOP_REASON_LENGTH, tokens=np.int32([0]).tobytes())
        if (targets := request.get("target_prompt_logprobs")) and server.has_one_pass:
            assert targets["shape"] == [len(before), 2] and set(targets["data"][:-2]) == {-1}
            values = np.zeros(targets["shape"], np.float32)
            values[-1] = server.score(name, before, targets["data"][-2:])
            tensor = proto.Tensor(dense=values.tobytes(), dtype=proto.DTYPE_FLOAT32)
            tensor.shape.extend(values.shape)
            result.target_prompt_logprobs.CopyFrom(tensor)
        elif request.get("prompt_logprobs"):
            # The service begins with a value for the first token, and SkyRL does not.
            values = [np.nan] * server.has_one_pass + [-7.0] * (len(before) - 1)
            values += server.score(name, before, [last])
            result.prompt_logprobs = np.float32(values).tobytes()
        server.results[number := str(next(server.numbers))] = result.SerializeToString()
        self._respond({"request_id": number, "sample_sequence_ids": [number]})

    def retrieve_future(self, request):
        self._respond(self.server.results.pop(request["request_id"]))

    def _respond(self, content, status=200):
        is_proto = isinstance(content, bytes)
        body = content if is_proto else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", f"application/{'x-protobuf' if is_proto else 'json'}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
