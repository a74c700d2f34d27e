#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

struct EmulatedCpu {
  const char* name;
  std::string_view default_engine;
  std::string_view int8_engine;
};

constexpr std::array<EmulatedCpu, 3> kCpus{
    {{"neoverse-n2", "bfmmla", "i8mm"}, {"neoverse-n1", "f32", "sdot"}, {"cortex-a72", "f32", "widened"}}};

Words emulated(const EmulatedCpu& cpu) {
  const fs::path build = STAGECOACH_BUILD_DIR;
  return {build / "qemu/bin/qemu-execve-aarch64", "-L", build / "arm-root", "-cpu", cpu.name, build / "arm/stagecoach"};
}

Words emulated_on(size_t ranks, const EmulatedCpu& cpu = kCpus.front()) {
  return mpirun_words() + Words{"-n", std::to_string(ranks)} + emulated(cpu);
}

std::string engine_in(const Json& report) { return report["per_rank"][0]["products"]; }

}  // namespace

TEST_CASE("two ranks on each Arm CPU have PyTorch's losses, gradients and trained weights") {
  for (const EmulatedCpu& cpu : kCpus) {
    INFO(std::string(cpu.name));
    const Words training =
        emulated_on(2, cpu) + oracle_training("llama") + flags("--precision f32 --microbatch-size 3");
    const Scratch out;
    check_steps(train(training + Words{"--out", out.path()}), "llama");
    check_trained(out / "model/model.safetensors", "llama");
    check_gradients(first_gradients(training), "llama");
  }
}

TEST_CASE("each Arm CPU chooses its own engines, which stay near PyTorch, with one hash on any split") {
  for (const EmulatedCpu& cpu : kCpus) {
    INFO(std::string(cpu.name));
    for (const std::string precision : {"auto", "int8"}) {
      const Words training = oracle_training("llama") + flags("--microbatch-size 3 --precision " + precision);
      const Json report = train(emulated_on(2, cpu) + training + flags("--schedule zb-v"));
      CHECK(engine_in(report) == (precision == "auto" ? cpu.default_engine : cpu.int8_engine));
      (precision == "int8"          ? check_int8_steps
       : engine_in(report) == "f32" ? check_steps
                                    : check_bf16_steps)(report, "llama");
      CHECK(train(emulated(cpu) + training + flags("--threads 3"))["weights_hash"] == report["weights_hash"]);
    }
  }
}

TEST_CASE("a snapshot moves from x86-64 to Arm and back, and the run ends with PyTorch's weights") {
  const Scratch out;
  const Words training = oracle_training("gpt2-tied") + Words{"--out", out.path(), "--resume", "--precision", "f32"};
  train(stagecoach_on(2) + training + flags("--steps 1"));
  train(emulated_on(3) + training + flags("--steps 2"));
  check_steps(train(stagecoach_on(0) + training), "gpt2-tied");
  check_trained(out / "model/model.safetensors", "gpt2-tied");
}

TEST_CASE("a run that began with bfmmla goes on without it, and says so") {
  const Scratch out;
  const Words training = oracle_training("llama") + Words{"--out", out.path(), "--resume", "--precision", "bf16"};
  train(emulated(kCpus.front()) + training + flags("--steps 1"));
  const Outcome outcome = run(stagecoach_on(0) + training);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "the run has used the engine bfmmla"));
}

TEST_CASE("a job that mixes x86-64 and Arm is refused") {
  const Words training = oracle_training("llama") + flags("--no-save");
  check_failure(run(stagecoach_on(1) + training + flags(": -n 1") + emulated(kCpus.front()) + training), 2,
                {"rank 1", "AArch64", "x86-64"});
}

}  // namespace stagecoach::test
