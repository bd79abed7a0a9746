"""The TensorRT calls, against a stand-in that runs the graphs on the CPU and can fail at each call."""

import json
import sys
from types import SimpleNamespace

import onnx
import pytest

from fake_gpu import FakeGpu
from handvox import HandEstimator
from handvox.backends import engines
from handvox.backends.engines import Engines
from handvox.backends.streamed import StreamedBackend
from handvox.bundles.bundle import Bundle
from handvox.errors import UnavailableError

FAILURES = {
    "Builder.create_network": None,
    "OnnxParser.parse": False,
    "Builder.create_builder_config": None,
    "Builder.create_optimization_profile": None,
    "IBuilderConfig.add_optimization_profile": -1,
    "Builder.build_serialized_network": None,
    "Runtime.deserialize_cuda_engine": None,
    "ICudaEngine.create_execution_context": None,
    "IExecutionContext.set_input_shape": False,
    "IExecutionContext.set_tensor_address": False,
    "IExecutionContext.execute_async_v3": False,
}


class FakeTensorRT:
    def __init__(self, estimator, fail=None):
        self.gpu, self.estimator, self.fail, self.used, self.builds = FakeGpu(), estimator, fail, [], 0
        self.module = SimpleNamespace(
            __version__="11.4.0",
            Logger=self.make("Logger", WARNING=2),
            BuilderFlag=self.make("BuilderFlag", TF32=6),
            Runtime=lambda _: self.make("Runtime", deserialize_cuda_engine=self.engine),
            Builder=self.builder,
            OnnxParser=lambda network, _: self.make(
                "OnnxParser",
                parse=lambda data: network.append(data) or True,
                num_errors=1,
                get_error=lambda _: "bad node",
            ),
        )

    def make(self, kind, **members):
        fake = self

        class Object:
            def __call__(self, *_):
                return self

            def __getattr__(self, name):
                fake.used.append((kind, name))
                return (lambda *_: FAILURES[fake.fail]) if fake.fail == f"{kind}.{name}" else members[name]

        return Object()

    def builder(self, _):
        def build(network, _):
            self.builds += 1
            outputs = {value.name for value in onnx.load_from_string(network[0]).graph.output}
            return next(name for name, graph in self.graphs.items() if set(graph["outputs"]) == outputs).encode()

        return self.make(
            "Builder",
            create_network=lambda _: [],
            create_builder_config=lambda: self.make(
                "IBuilderConfig", add_optimization_profile=lambda _: 0, clear_flag=id
            ),
            create_optimization_profile=lambda: self.make("IOptimizationProfile", set_shape=lambda *_: None),
            build_serialized_network=build,
        )

    @property
    def graphs(self):
        return self.estimator.bundle.manifest["graphs"]

    def engine(self, plan):
        def context():
            name, shapes, arrays = plan.decode(), {}, {}

            def execute(handle):
                inputs, outputs = (
                    {key: arrays[key] for key in self.graphs[name][side]} for side in ("inputs", "outputs")
                )
                stream = next(stream for stream in self.gpu.streams if int(stream) == handle)
                self.gpu.queue_graph(self.estimator.backend, name, shapes, inputs, outputs, stream)
                return True

            return self.make(
                "IExecutionContext",
                set_input_shape=lambda key, shape: shapes.update({key: shape}) or True,
                set_tensor_address=lambda key, address: arrays.update({key: self.gpu.arrays[address]}) or True,
                execute_async_v3=execute,
            )

        return self.make("ICudaEngine", create_execution_context=context) if plan.decode() in self.graphs else None

    def start(self, monkeypatch, folder, bundle=None):
        monkeypatch.setitem(sys.modules, "tensorrt", self.module)
        bundle = bundle or self.estimator.bundle
        built = Engines(bundle, self.gpu, folder)
        HandEstimator(bundle, StreamedBackend("tensorrt", bundle, self.gpu, built)).verify()
        return built


@pytest.fixture(scope="module")
def exact():
    return HandEstimator(backend="cpu-fp32", threads=1)


def test_engines_are_cached_and_rebuilt_when_stale_or_corrupt(exact, monkeypatch, tmp_path):
    fake, graphs = FakeTensorRT(exact), len(exact.bundle.manifest["graphs"])
    built = fake.start(monkeypatch, tmp_path)
    fake.start(monkeypatch, tmp_path)
    assert fake.builds == graphs

    built.path("pose").write_bytes(built.path("pose").read_bytes()[:-1])
    built.path("shape").write_bytes(engines.digest(b"unreadable").encode() + b"unreadable")
    fake.start(monkeypatch, tmp_path)
    assert fake.builds == graphs + 2

    paths = {built.path("pose")}
    for target, name in ((fake.gpu, "name"), (fake.module, "__version__")):
        setattr(target, name, "another")
        paths.add(built.path("pose"))
    built._bundle = Bundle("other", tmp_path, {"files": {"pose.onnx": "other weights"}})
    assert len({*paths, built.path("pose")}) == 4


@pytest.mark.parametrize("call", FAILURES)
def test_every_failure_return_is_a_refusal(exact, monkeypatch, tmp_path, call):
    with pytest.raises(UnavailableError, match="TensorRT"):
        FakeTensorRT(exact, call).start(monkeypatch, tmp_path)


def test_every_name_is_one_of_tensorrt_11(real_data, exact, monkeypatch, tmp_path):
    real = json.loads((real_data / "tensorrt_11.4_api_names.json").read_text())
    good, unparsed = FakeTensorRT(exact), FakeTensorRT(exact, "OnnxParser.parse")
    with pytest.raises(UnavailableError, match="bad node"):
        unparsed.start(monkeypatch, tmp_path)
    good.start(monkeypatch, tmp_path)
    assert {name for name in vars(good.module) if name[0] != "_"} <= set(real["module"])
    assert [(kind, name) for kind, name in good.used + unparsed.used if name not in real["classes"][kind]] == []
