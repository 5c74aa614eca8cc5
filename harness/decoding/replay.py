"""Decoding steps as CUDA graphs. A GPU runs a step faster than Python can launch its kernels."""

import threading
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from harness.decoding.state import State

Step = Callable[[Tensor, State], Tensor]


class Replay:
    """Calls `step` until the state's shapes settle, and then replays a recording of it."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._shapes: dict[str, torch.Size] = {}
        self._graph: _Graph | None = None

    def __call__(self, tokens: Tensor, state: State) -> Tensor:
        # Rows are left out: when texts finish, the rest go on in the graph's first rows.
        shapes = {name: tensor.shape[1:] for name, tensor in state.tensors().items()}
        if shapes != self._shapes:
            self._shapes, self._graph = shapes, None
            return self._step(tokens, state)
        with _Graph.lock:
            self._graph = self._graph or _Graph(self._step, tokens, state)
            return self._graph.replay(tokens, state)


class _Graph:
    # Graphs share their scratch memory, which lasts while one of them does. So they take turns.
    lock = threading.Lock()
    _newest: ClassVar[dict[torch.device, tuple[torch.cuda.CUDAGraph, torch.cuda.Stream]]] = {}

    def __init__(self, step: Step, tokens: Tensor, state: State) -> None:
        self._graph, self._tokens = torch.cuda.CUDAGraph(), tokens.clone()
        self._held = {name: tensor.clone() for name, tensor in state.tensors().items()}
        self._position = tokens.new_zeros(1)
        earlier, stream = self._newest.get(tokens.device) or (None, torch.cuda.Stream())
        position, state.position = state.position, self._position
        state.adopt(self._held)
        with torch.cuda.stream(stream):  # torch.cuda.graph would also empty the allocator's cache.
            self._graph.capture_begin(earlier.pool() if earlier else None, "thread_local")
            self._log_probs, self._uncopied = step(self._tokens, state), state.uncopied
            self._take_in(state)
            self._graph.capture_end()
        state.position = position
        self._newest[tokens.device] = self._graph, stream

    def _take_in(self, state: State) -> None:
        """Move the tensors that the state has replaced to where the graph reads them."""
        new = {n: t for n, t in state.tensors().items() if t.data_ptr() != self._held[n].data_ptr()}
        state.adopt({name: self._held[name][: len(t)].copy_(t) for name, t in new.items()})

    def replay(self, tokens: Tensor, state: State) -> Tensor:
        rows = len(tokens)
        self._take_in(state)
        self._tokens[:rows] = tokens
        self._position.fill_(state.position)
        self._graph.replay()
        if self._uncopied is not None:
            state.uncopied = self._uncopied[:rows].clone()
        return self._log_probs[:rows].clone()
