
#include "base/random.h"
#include "formats/gguf/byte_pairs.h"
#include "llama_cpp/judge.h"
#include "text/tokenizer.h"

namespace stagecoach::test {
namespace {

constexpr size_t kRows = 2048;

const std::string kPlainText =
    "The coach left the inn at six; IT'S the DRIVER'LL, they'd say.  Two spaces,\ta tab,\r\nCRLF, camelCase "
    "and/or\n\n\n"
    "    1234567 pence in 1825, 3.14!/\n?! le café, 馬車 \U0001f40e ٣٤½ a\u00a0b aaaaaaaa abababab ======== the the.";
/// With combining marks, and capitals beyond ASCII.
const std::string kHardText = kPlainText + " cafe\u0301s naïveÉtude ПриветМир नमस्ते दुनिया";

/// Byte-level BPE that merges every pair of neighbours in the text, so that a cut in another place changes the ids.
Json dense_tokenizer(const Json& pre_tokenizer, bool ignore_merges) {
  const StringList spellings = byte_tokenizer_spec().model.texts;
  const auto spelling = [&](char byte) { return std::string(spellings[static_cast<unsigned char>(byte)]); };
  Json vocabulary;
  Json merges;
  for (size_t byte = 0; byte < spellings.size(); ++byte) vocabulary[std::string(spellings[byte])] = byte;
  const auto add = [&](const std::string& token) { return vocabulary.emplace(token, vocabulary.size()).second; };
  const size_t pairs = kHardText.size() - 1;
  for (size_t index = 0; index < pairs; ++index) {
    const size_t at = RandomKey().permute(index, pairs);
    const std::string left = spelling(kHardText[at]);
    const std::string right = spelling(kHardText[at + 1]);
    if (add(left + right)) merges.push_back(Json::array({left, right}));
  }
  if (ignore_merges) add(spelling(' ') + "coach");
  return {{"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}, {"ignore_merges", ignore_merges}}},
          {"pre_tokenizer", pre_tokenizer}};
}

/// A model with this tokenizer, exported.
struct Served : JudgedModel {
  explicit Served(const Json& tokenizer, const Json& settings = Json::object())
      : JudgedModel(small_config("llama", fmt::format(R"("vocab_size": {}, "num_hidden_layers": 1)", kRows))) {
    folder().write("tokenizer.json", tokenizer.dump());
    folder().write("tokenizer_config.json", settings.dump());
    export_as();
  }

  Tokenizer tokenizer() const { return Tokenizer::load(folder().path(), kRows); }

  void check_text(const std::string& text) const { CHECK(served_ids(text) == tokenizer().encode_prompt(text)); }

  void check_chat() const {
    const std::vector<Message> turns{{"system", "Be brief."}, {"user", "Is the inn far? {{ 1 }}"}};
    const std::string prompt = ChatTemplate::load(folder().path(), "").prompt(turns);
    INFO(prompt);
    CHECK(served_chat_ids(turns[0].content, turns[1].content) == tokenizer().encode(prompt));
  }
};

Json chatting_by(const std::string& jinja) {
  return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"pad_token", "<x>"}, {"chat_template", jinja}};
}

}  // namespace

TEST_CASE("llama.cpp gives the same ids under each pre-tokenizer that it has") {
  const std::string three_digits = replace_all(kQwenPattern, R"(|\p{N}|)", R"(|\p{N}{1,3}|)");
  const std::string with_marks = replace_all(replace_all(kQwenPattern, R"(?\p{L}+)", R"(?[\p{L}\p{M}]+)"),
                                             R"([^\s\p{L}\p{N}])", R"([^\s\p{L}\p{M}\p{N}])");
  const Json gpt2{{"type", "ByteLevel"}};
  for (const Json& steps : {gpt2, patched_tokenizer("chat")["pre_tokenizer"], splitting_by(kQwenPattern),
                            splitting_by(three_digits), splitting_by(with_marks)}) {
    INFO(steps.dump());
    Served(dense_tokenizer(steps, false)).check_text(kHardText);
  }
  Served(dense_tokenizer(splitting_by(three_digits), true)).check_text(kHardText);

  const std::string by_case = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+END|)"
                              R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*END|)"
                              R"(\p{N}COUNT| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto filled = [&](std::string_view ending, std::string_view count) {
    return splitting_by(replace_all(replace_all(by_case, "END", ending), "COUNT", count));
  };
  Served(dense_tokenizer(filled("", ""), true)).check_text(kPlainText);
  Served(dense_tokenizer(filled("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "{1,3}"), false)).check_text(kPlainText);
}

TEST_CASE("llama.cpp gives the same ids for bytes, added tokens and SentencePiece") {
  JudgedModel bytes(small_config("llama"));
  bytes.export_as();
  CHECK(bytes.served_ids(kHardText) == Tokenizer::load("", 256).encode(kHardText));
  CHECK(bytes.served_ends() == std::set<Token>{255});

  const std::string text = kHardText + read_bytes(fixture("oracle/text.txt"), kMiB) + ".";
  Served(patched_tokenizer("chat")).check_text(text + "<|im_start|>user\nthe <|im_end|>\n<|im_<|endoftext|>");
  Served(plain_pieces()).check_text(text);
  Served(plain_pieces("old-pieces")).check_text(" " + text + "<x> the<y>inn</s>");
  // As Gemma's: no space before a text, and runs of spaces among the added tokens.
  Json gemma = plain_pieces("old-pieces");
  gemma["normalizer"] = gemma["normalizer"]["normalizers"][1];
  gemma["model"]["vocab"]["▁▁"] = 500;
  gemma["model"]["merges"].push_back(Json::array({"▁", "▁"}));
  gemma["added_tokens"].push_back({{"id", 500}, {"content", "▁▁"}, {"normalized", false}});
  Served(gemma).check_text(text + "<x> the<y>inn");
}

TEST_CASE("llama.cpp makes the same prompt of a chat, and knows where an answer ends") {
  for (const std::string& name : chat_template_names()) {
    INFO(name);
    Served(patched_tokenizer("chat"), {{"chat_template", builtin_template(name).value_or("")}}).check_chat();
  }
  const std::string turns =
      "{% for turn in messages %}<y>{{ turn.role }}\n{{ turn.content + pad_token }}\n{% endfor %}";
  const std::string prompting = turns + "{% if add_generation_prompt %}<y>assistant\n{% endif %}";
  for (const char* name : {"pieces", "old-pieces"}) {
    INFO(name);
    Served(plain_pieces(name), chatting_by("{{ bos_token }}" + prompting)).check_chat();
    // It has no BOS, and does not ask whether to start an answer.
    Served(plain_pieces(name), chatting_by(turns + "\n")).check_chat();
  }

  Json phi3 = plain_pieces("old-pieces");
  phi3["added_tokens"].push_back({{"id", 500}, {"content", "<|endoftext|>"}, {"special", true}});
  for (Json& token : phi3["added_tokens"]) token["rstrip"] = token["id"] > 1 && token["id"] < 500;
  Served stripping(phi3, chatting_by(prompting));
  stripping.check_chat();

  stripping.folder().write("generation_config.json", R"({"eos_token_id": [2, 300]})");
  stripping.export_as();
  // It also knows some ends by their text.
  CHECK(stripping.served_ends() == std::set<Token>{2, 300, 500, stripping.tokenizer().find("<x>").value_or(-1),
                                                   stripping.tokenizer().find("<|im_end|>").value_or(-1)});
}

}  // namespace stagecoach::test
