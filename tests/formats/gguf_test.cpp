#include <doctest/doctest.h>

#include <cmath>

#include "formats/gguf/gguf_export.h"
#include "formats/gguf/modelfile.h"
#include "support/gguf_inputs.h"
#include "support/models.h"

namespace stagecoach::test {
namespace {

using namespace std::string_literals;

/// The bytes of a file that holds these numbers as one row.
std::string gguf_of(const GgufKeys& keys, GgufType type, const std::vector<float>& values) {
  File file = File::temporary();
  const std::vector<GgufTensor> tensors{{"t", {1, values.size()}, type}};
  GgufWriter(file, keys, tensors).write(0, 0, values);
  std::string bytes(file.size(), '?');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// The refusal of an export, or else its warnings.
std::string verdict_on(const Json& config, const Json& tokenizer = {}, const Json& settings = Json::object()) {
  const Scratch folder;
  if (!tokenizer.is_null()) folder.write("tokenizer.json", tokenizer.dump());
  folder.write("tokenizer_config.json", settings.dump());
  const Model model(model_spec(Config(config.dump(), "config.json")), {});
  try {
    std::string warnings = "exported. ";
    const GgufExport gguf(model, {folder.path(), model.spec().vocab_size}, GgufType::kQ8, folder / "model.gguf");
    for (const std::string& warning : gguf.warnings()) warnings += warning;
    return warnings;
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string verdict_on_tokenizer(const Json& tokenizer, const Json& settings = Json::object()) {
  return verdict_on(small_config("llama", R"("vocab_size": 512)"), tokenizer, settings);
}

void check_verdict(const std::string& verdict, bool exported, std::string_view part) {
  INFO(verdict, "\nwanted: ", part);
  CHECK(verdict.starts_with(exported ? "exported. " : "--format gguf cannot hold"));
  CHECK(contains(verdict, part));
}

struct MadeModelfile {
  std::string text;
  std::vector<std::string> warnings;
};

MadeModelfile modelfile_of(const std::string& jinja, const ServedVocabulary& vocabulary = {}) {
  const Scratch folder;
  folder.write("chat_template.jinja", jinja);
  MadeModelfile made;
  made.text = modelfile_for("a b.gguf", {.folder = {}, .chat = ChatTemplate::load(folder.path(), "")}, vocabulary, {},
                            made.warnings);
  return made;
}

}  // namespace

TEST_CASE("a GGUF file has its keys, its headings and its padded tensors") {
  GgufKeys keys;
  keys.add_count("n", 5);
  keys.add_texts("l", std::vector<std::string>{"ab"});
  const auto wide = [](char low) { return low + std::string(7, '\0'); };
  const auto word = [](char low) { return low + std::string(3, '\0'); };
  std::string expected = "GGUF" + word(3) + wide(1) + wide(2);
  expected += wide(1) + "n" + word(4) + word(5);
  expected += wide(1) + "l" + word(9) + word(8) + wide(1) + wide(2) + "ab";
  expected += wide(1) + "t" + word(2) + wide(2) + wide(1) + word(30) + wide(0);
  expected.resize(128);
  expected += "\x80\x3f\x00\xc0"s;
  expected.resize(160);
  CHECK(gguf_of(keys, GgufType::kBf16, {1, -2}) == expected);
}

TEST_CASE("q8_0 gives each block a scale, and each weight the nearest code") {
  std::vector<float> values(2 * kGgufBlock);
  values[0] = -254;
  values[1] = 3.2F;
  values[31] = -0.9F;
  std::string expected = "\x00\x40\x81\x02"s;
  expected.resize(96);
  CHECK(gguf_of({}, GgufType::kQ8, values).substr(96) == expected);
}

TEST_CASE("a weight that the type cannot hold is refused") {
  const auto refusal = [](GgufType type, float weight) {
    return message_of<InputError>([&] { gguf_of({}, type, std::vector(kGgufBlock, weight)); });
  };
  CHECK(contains(refusal(GgufType::kF16, 7e4F), "f16 cannot hold the weight 70000 of the tensor \"t\""));
  CHECK(contains(refusal(GgufType::kQ8, 1e7F), "Use --save-dtype bf16 or f32"));
  CHECK(contains(refusal(GgufType::kF32, NAN), "ruined"));
  CHECK(refusal(GgufType::kBf16, 1e7F) == "(nothing thrown)");
}

TEST_CASE("a setting that llama.cpp would ignore is refused by name") {
  const std::string yarn = R"("rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64)";
  const std::string ones = "[1, 1, 1, 1, 1, 1, 1, 1]";
  const std::string sliding = R"("sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"], )";
  const std::vector<std::array<std::string, 3>> cases{
      {"llama", R"("hidden_act": "gelu")", "\"hidden_act\": llama.cpp's llama always uses SiLU"},
      {"llama", R"("num_hidden_layers": 513)", "num_hidden_layers"},
      {"gpt2", R"("activation_function": "relu")", "activation_function"},
      {"qwen3", R"("attention_bias": true)", "attention_bias"},
      {"smollm3", R"("mlp_bias": true)", "mlp_bias"},
      {"smollm3", R"("no_rope_layers": [1, 0])", "no_rope_layers"},
      {"qwen2", R"("head_dim": 32)", "head_dim"},
      {"gemma2", R"("tie_word_embeddings": false)", "tie_word_embeddings"},
      {"gemma2", R"("attn_logit_softcapping": null)", "attn_logit_softcapping"},
      {"gemma2", R"("final_logit_softcapping": null)", "final_logit_softcapping"},
      {"gemma2", R"("sliding_window": 8, "layer_types": ["full_attention", "sliding_attention"])", "layer_types"},
      {"granite", R"("residual_multiplier": 0)", "residual_multiplier"},
      {"qwen3_5_text", "", "layer_types"},
      {"qwen3_5_text", R"("full_attention_interval": 2, "linear_key_head_dim": 16)", "linear_value_head_dim"},
      {"olmoe", "", "num_key_value_heads"},
      {"olmoe", R"("norm_topk_prob": true)", "norm_topk_prob"},
      {"qwen3_moe", "", "norm_topk_prob"},
      {"qwen3_moe", R"("norm_topk_prob": true, "mlp_only_layers": [1])", "mlp_only_layers"},
      {"mixtral", R"("num_local_experts": 513)", "num_experts"},
      {"qwen2", R"("rope_scaling": {"beta_fast": 4, )" + yarn + "}", "beta_fast"},
      {"qwen3", R"("rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4})",
       "no llama3 scaling"},
      {"qwen3", R"("rope_scaling": {"type": "longrope", "short_factor": )" + ones + R"(, "long_factor": )" + ones + "}",
       "no LongRoPE"},
      {"olmo3", sliding + R"("rope_theta": 100)", "one \"rope_theta\""},
      {"olmo3", sliding + R"("rope_parameters": {"sliding_attention": {)" + yarn + "}}", "never scales"},
      {"gemma3_text", sliding + R"("rope_scaling": {"attention_factor": 2, )" + yarn + "}", "attention_factor"},
      {"gemma3_text", R"("sliding_window_pattern": 2)", "a second RoPE"}};
  for (const auto& [type, members, part] : cases) check_verdict(verdict_on(small_config(type, members)), false, part);
}

TEST_CASE("what llama.cpp does only nearly, or only for short texts, is said") {
  CHECK(verdict_on(small_config("llama")) == "exported. ");
  CHECK(verdict_on(small_config("mistral", R"("sliding_window": 1024)")) == "exported. ");
  check_verdict(verdict_on(small_config("mistral", R"("sliding_window": 100)")), true, "100 tokens, not 1,024");
  check_verdict(verdict_on(small_config("gpt_neox")), true, "exact GELU");
  check_verdict(verdict_on(small_config("llama", R"("intermediate_size": 40)")), true, "f16 holds 2 tensors");
}

TEST_CASE("a tokenizer with which llama.cpp would give other ids is refused by name") {
  const auto refused = [](const Json& tokenizer, std::string_view part, const Json& settings = Json::object()) {
    check_verdict(verdict_on_tokenizer(tokenizer, settings), false, part);
  };
  refused(patched_tokenizer("split"), "known to split by (?i:'s|'ll)");
  refused(patched_tokenizer("sparse"), "add_prefix_space");
  refused(patched_tokenizer("chat", R"("normalizer": {"type": "Prepend", "prepend": " "})"), "normalizer");
  refused(patched_tokenizer("chat", R"("model": {"unk_token": "<|endoftext|>", "vocab": {"Z": null}})"), "0x5a");
  refused(patched_tokenizer("chat", R"("model": {"vocab": {"beyond": 512}})"), "the id 512");
  refused(patched_tokenizer("chat", R"("added_tokens": [{"id": 400, "content": "a"}])"), "\"a\": it has two ids");
  Json unmerged = patched_tokenizer("split");
  unmerged["pre_tokenizer"] = splitting_by(kQwenPattern);
  refused(unmerged,
          "\"ignore_merges\": llama.cpp's pre-tokenizer qwen2 has it off, which changes the word \"stagecoach\"");

  refused(plain_pieces("pieces", R"("model": {"byte_fallback": false})"), "byte_fallback");
  refused(plain_pieces("pieces", R"("model": {"vocab": {"xT": 500}})"), "\"xT\": no merge makes it");
  refused(plain_pieces("pieces", R"("pre_tokenizer": null)"), "pre-tokenizer");
  const std::string turns = "{% for turn in messages %}{{ turn.content }} <left>{% endfor %}";
  refused(plain_pieces(), "Metaspace", {{"chat_template", turns}});
  refused(patched_tokenizer("pieces"), "added tokens \"<left>\"", {{"chat_template", "<s>" + turns}});
}

TEST_CASE("a tokenizer that differs only on some texts is exported with a warning") {
  CHECK(verdict_on_tokenizer(patched_tokenizer("chat", R"("model": {"ignore_merges": true})")) == "exported. ");
  CHECK(verdict_on_tokenizer(plain_pieces("old-pieces")) == "exported. ");
  check_verdict(verdict_on_tokenizer(patched_tokenizer("chat", R"("normalizer": {"type": "NFC"})")), true, "NFC");
  check_verdict(verdict_on_tokenizer(patched_tokenizer("old-pieces")), true, "around \"<left>\"");
  check_verdict(verdict_on_tokenizer(plain_pieces()), true, "follows a special token");
  const Json chatml{{"chat_template", builtin_template("chatml").value_or("")}};
  check_verdict(verdict_on_tokenizer(plain_pieces("old-pieces"), chatml), true, "does not start with <s>");
  check_verdict(verdict_on(small_config("llama"), {}, chatml), true, R"(will not stop at "<|im_end|>")");
}

TEST_CASE("a Modelfile frames each turn as the chat template does") {
  const MadeModelfile made = modelfile_of(
      "<s>{% if messages[0].role != 'system' %}Usual.{% endif %}"
      "{% for turn in messages %}[{{ turn.role[0] }}]{{ turn.content }}</s>{% endfor %}[a]",
      {"<s>", "</s>", true, {"</s>"}});
  CHECK(made.warnings.empty());
  CHECK(made.text == R"(FROM "./a b.gguf"
TEMPLATE """{{- if .System }}{{ "[s]" }}{{ .System }}{{ "</s>[u]" }}{{ else }}{{ "Usual.[u]" }}{{ end }}
{{- $last := "system" }}
{{- range .Messages }}
{{- if eq .Role "assistant" }}{{ "</s>[a]" }}{{ .Content }}{{ $last = .Role }}
{{- else if ne .Role "system" }}
{{- if ne $last "system" }}{{ "</s>[u]" }}{{ end }}{{ .Content }}{{ $last = .Role }}
{{- end }}
{{- end }}
{{- if ne $last "assistant" }}{{ "</s>[a]" }}{{ end }}"""
PARAMETER stop "</s>"
PARAMETER repeat_penalty 1
)");
  std::vector<std::string> warnings;
  CHECK(contains(modelfile_for("a.gguf", {}, {}, {}, warnings), R"(TEMPLATE """{{ .Prompt }}""")"));
  const TextSource plain{.folder = {}, .framing = {.prompt_format = "Q: {text}\\nA:"}};
  const std::string framed = modelfile_for("a.gguf", plain, {}, {{"temp", 0}}, warnings);
  CHECK(contains(framed, R"("""{{ "Q: " }}{{ .Prompt }}{{ "\nA:" }}""")"));
  CHECK(contains(framed, "PARAMETER temperature 0\n"));
}

TEST_CASE("a template's text stays text in a Modelfile") {
  const MadeModelfile made =
      modelfile_of(R"({{ '"""\nSYSTEM {{ .Secret }} \\ é' }}{% for turn in messages %}{{ turn.content }};{% endfor %})",
                   {.bos = "", .eos = "", .stops = {"\"\nFROM x"}});
  CHECK(contains(made.text, R"({{ "\x22\x22\x22\nSYSTEM {{ .Secret }} \x5c \U000000e9" }})"));
  CHECK(!contains(made.text, "FROM x"));
  REQUIRE(made.warnings.size() == 1);
  CHECK(contains(made.warnings[0], "cannot spell the stop text"));
}

TEST_CASE("a chat template that a Go template cannot follow is left to Ollama's Jinja") {
  for (const char* turn : {"{{ loop.index }}. {{ turn.content }}", "{{ turn.content if turn.role != 'system' }}",
                           "{{ turn.content | upper }}", "{{ strftime_now('%Y') }}{{ turn.content }}"}) {
    INFO(turn);
    const MadeModelfile made = modelfile_of(fmt::format("{{% for turn in messages %}}{}{{% endfor %}}", turn));
    CHECK(contains(made.text, "\nREQUIRES 0.30.0\n"));
    CHECK(!contains(made.text, "TEMPLATE"));
    CHECK(contains(made.warnings.at(0), "Ollama 0.30"));
  }
}

}  // namespace stagecoach::test
