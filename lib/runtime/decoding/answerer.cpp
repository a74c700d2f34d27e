#include "runtime/decoding/answerer.h"

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {

void Answerer::expect(World& world, const PromptOutline& prompts, std::optional<size_t> free_bytes) {
  room_ = CacheRoom(world, stages_, generator_, free_bytes);
  together_ = prompts.together;
  const size_t longest = writer_.longest_for(prompts.longest);
  if (world.is_root()) require_room(prompts.longest);
  // Each prompt gets a copy of the shared start. That is whole pieces, so that the cuts never move.
  const size_t shared = 2 * room_.share_of(longest) > 1 ? 0 : generator_.whole_pieces(prompts.shared.size());
  shared_tokens_.assign(prompts.shared.begin(), prompts.shared.begin() + static_cast<std::ptrdiff_t>(shared));
}

void Answerer::require_room(size_t prompt_tokens) const {
  room_.require(writer_.longest_for(prompt_tokens), "the longest prompt, of " + plural(prompt_tokens, "token"),
                "--max-tokens");
}

void Answerer::submit(std::vector<Prompt> prompts) {
  if (!stages_.leads()) return;
  size_t answers = 0;
  for (const Prompt& prompt : prompts) answers += prompt.samples;
  rounds_.push_back({std::move(prompts), std::vector<Answer>(answers), answers});
}

std::vector<Answer> Answerer::collect(Sink sink) {
  if (!stages_.leads()) {
    generator_.pause();
    return {};
  }
  if (!shared_) prefill_shared_start();
  for (admit(sink); rounds_.front().unanswered > 0; admit(sink)) advance(sink);

  std::vector<Answer> answers = std::move(rounds_.front().answers);
  rounds_.pop_front();
  if (rounds_.empty()) generator_.close(std::exchange(shared_, std::nullopt).value_or(0));
  generator_.pause();
  return answers;
}

void Answerer::prefill_shared_start() {
  generator_.append(shared_.emplace(generator_.open()), shared_tokens_);
  if (!shared_tokens_.empty()) generator_.next_rows();
}

void Answerer::admit(Sink sink) {
  double taken = shared_tokens_.empty() ? 0 : room_.share_of(shared_tokens_.size());
  size_t under_way = 0;
  for (const auto& [sequence, one] : running_) {
    taken += static_cast<double>(one.samples.size()) * share_for(*one.prompt);
    under_way += one.samples.size();
  }
  // Prompts that start together can share their first tokens, so they are not taken one by one.
  constexpr double kMostTaken = 0.75;
  if (under_way > 0 && (under_way > together_ / 2 || taken > kMostTaken)) return;

  std::vector<Generator::Sequence> started;
  size_t answers = 0;
  for (Round& round : rounds_) {
    while (round.next_prompt < round.prompts.size() && answers < together_) {
      const Prompt& prompt = round.prompts[round.next_prompt];
      const double fitting = std::max((1 - taken) / share_for(prompt), running_.empty() ? 1.0 : 0.0);
      const size_t left = prompt.samples - round.next_sample;
      const auto count = static_cast<size_t>(std::min(fitting, static_cast<double>(left)));
      if (count == 0) return generator_.share_starts(started);

      Running one{
          &round, &prompt, {round.next_sample, round.next_sample + count}, round.next_answer, writer_.start(prompt)};
      round.next_answer += count;
      round.next_sample = count == left ? 0 : one.samples.end;
      round.next_prompt += count == left ? 1 : 0;

      std::vector<Token>& unread = one.draft.unread;
      unread.erase(unread.begin(), unread.begin() + static_cast<std::ptrdiff_t>(shared_tokens_.size()));
      const Generator::Sequence sequence = generator_.fork(shared_.value_or(0));
      if (settle(sequence, one, sink)) continue;
      running_.emplace(sequence, std::move(one));
      started.push_back(sequence);
      taken += static_cast<double>(count) * share_for(prompt);
      answers += count;
    }
  }
  generator_.share_starts(started);
}

void Answerer::advance(Sink sink) {
  const Generator::Rows rows = generator_.next_rows();
  const Tensor logits = generator_.logits(rows.hidden.matrix());

  // Each answer that takes a token, and its row. A prompt's samples part here, after their one prefill.
  std::vector<std::pair<Generator::Sequence, size_t>> takers;
  for (size_t row = 0; row < rows.places.size(); ++row) {
    const Generator::Sequence sequence = takers.emplace_back(rows.places[row].sequence, row).first;
    for (Running& first = running_.at(sequence); first.samples.size() > 1;) {
      Running& twin = running_.emplace(takers.emplace_back(generator_.fork(sequence), row).first, first).first->second;
      twin.samples.begin = --first.samples.end;
      twin.first_answer += first.samples.size();
    }
  }
  stages_.workspace().threads.for_each(takers.size(), [&](size_t index, size_t) {
    Running& one = running_.at(takers[index].first);
    writer_.take(*one.prompt, one.samples.begin, {logits.matrix().row(takers[index].second), logits.cols()}, one.draft);
  });
  for (const auto& [sequence, row] : takers) {
    if (settle(sequence, running_.at(sequence), sink)) running_.erase(sequence);
  }
}

bool Answerer::settle(Generator::Sequence sequence, Running& running, Sink sink) {
  const PromptKind kind = running.prompt->kind;
  if (const size_t settled = writer_.settled_bytes(kind, running.draft); settled > running.shown) {
    sink(std::string_view(running.draft.answer.text).substr(0, settled).substr(std::exchange(running.shown, settled)));
  }
  if (!running.draft.ended) {
    generator_.append(sequence, std::exchange(running.draft.unread, {}));
    return false;
  }
  generator_.close(sequence);
  std::ranges::fill(std::span(running.round->answers).subspan(running.first_answer, running.samples.size()),
                    writer_.conclude(kind, std::move(running.draft)));
  running.round->unanswered -= running.samples.size();
  return true;
}

}  // namespace stagecoach
