#include "runtime/decoding/dealing.h"

#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kFormPurpose{"the form of the answers"};

struct PromptHeading {
  size_t tokens = 0;
  PromptKind kind = PromptKind::kText;
  RandomKey key{};
  size_t samples = 1;
};

struct AnswerHeading {
  size_t text = 0;
  size_t reasoning = 0;
  size_t tokens = 0;
  FinishReason finish = FinishReason::kStop;
  double confidence = 0;
};

void share_label_set(World& world, LabelSet& set) {
  std::vector<LabelSet::Label> labels = set.labels();
  size_t count = labels.size();
  broadcast(world, count, kFormPurpose);
  labels.resize(count);
  for (LabelSet::Label& label : labels) {
    broadcast_list(world, label.ids, kFormPurpose);
    broadcast_list(world, label.text, kFormPurpose);
  }
  set = LabelSet(std::move(labels));
}

/// Takes the first elements off a list.
template <typename List>
List take_first(std::span<const typename List::value_type>& rest, size_t count) {
  const auto first = std::exchange(rest, rest.subspan(count)).first(count);
  return {first.begin(), first.end()};
}

}  // namespace

PromptKind prompt_kind(const Question& question) {
  return !question.chat ? PromptKind::kExample : question.opens_reasoning ? PromptKind::kReasoning : PromptKind::kChat;
}

void share_form(World& world, AnswerForm& form) {
  for (std::string* mark :
       {&form.end_of_turn, &form.reasoning.opening, &form.reasoning.closing, &form.reasoning.plain_start}) {
    broadcast_list(world, *mark, kFormPurpose);
  }
  for (LabelSet* labels : {&form.plain_labels, &form.chat_labels}) share_label_set(world, *labels);
}

std::vector<Prompt> deal_prompts(World& world, const Mesh& mesh, std::span<const Prompt> all) {
  std::vector<PromptHeading> headings;
  std::vector<Token> tokens;
  for (const Prompt& prompt : all) {
    headings.push_back({prompt.tokens.size(), prompt.kind, prompt.key, prompt.samples});
    tokens.insert(tokens.end(), prompt.tokens.begin(), prompt.tokens.end());
  }
  broadcast_list(world, headings, {"the next prompts"});
  broadcast_list(world, tokens, {"the next prompts"});

  std::vector<Prompt> mine;
  std::span<const Token> rest = tokens;
  for (size_t index = 0; index < headings.size(); ++index) {
    const PromptHeading& heading = headings[index];
    Prompt prompt{take_first<std::vector<Token>>(rest, heading.tokens), heading.kind, heading.key, 0, heading.samples};
    if (index % mesh.replicas() == mesh.replica_of(world.rank())) mine.push_back(std::move(prompt));
  }
  return mine;
}

std::vector<Answer> gather_answers(World& world, const Mesh& mesh, std::span<const Answer> mine, size_t samples) {
  constexpr Purpose kPurpose{"the answers"};
  std::vector<AnswerHeading> headings;
  std::string text;
  std::vector<Token> tokens;
  for (const Answer& one : mine) {
    headings.push_back({one.text.size(), one.reasoning.size(), one.tokens.size(), one.finish, one.confidence});
    text.append(one.text).append(one.reasoning);
    tokens.insert(tokens.end(), one.tokens.begin(), one.tokens.end());
  }
  const auto all_headings = gather_lists(world, std::move(headings), kPurpose);
  const auto all_text = gather_lists(world, std::move(text), kPurpose);
  const auto all_tokens = gather_lists(world, std::move(tokens), kPurpose);

  std::vector<Answer> answers;
  for (size_t rank = 0; rank < all_headings.size(); ++rank) {
    std::span<const char> its_text = all_text[rank];
    std::span<const Token> its_tokens = all_tokens[rank];
    for (size_t index = 0; index < all_headings[rank].size(); ++index) {
      const AnswerHeading& heading = all_headings[rank][index];
      const size_t place = (index / samples * mesh.replicas() + mesh.replica_of(rank)) * samples + index % samples;
      if (place >= answers.size()) answers.resize(place + 1);
      answers[place] = {take_first<std::string>(its_text, heading.text), heading.finish,
                        take_first<std::vector<Token>>(its_tokens, heading.tokens),
                        take_first<std::string>(its_text, heading.reasoning), heading.confidence};
    }
  }
  return answers;
}

}  // namespace stagecoach
