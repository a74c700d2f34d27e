#pragma once

#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// What a tokenizer's post-processor makes of one whole text, or of a pair, such as [CLS] A [SEP] B [SEP].
struct TextTemplate {
  struct Part {
    enum class Kind : std::uint8_t { kToken, kFirstText, kSecondText };
    Kind kind;
    /// BERT's token type.
    size_t type = 0;
    Token id = 0;
  };

  std::vector<Part> single{{Part::Kind::kFirstText}};
  std::vector<Part> pair{{Part::Kind::kFirstText}, {Part::Kind::kSecondText, 1}};

  /// `start A end`, and for a pair `B end` after that. RoBERTa has a second `end` between the two, and no types.
  static TextTemplate of_bert(Token start, Token end, bool as_roberta) {
    using enum Part::Kind;
    TextTemplate result{{{kToken, 0, start}, {kFirstText}, {kToken, 0, end}}};
    const size_t type = as_roberta ? 0 : 1;
    result.pair = result.single;
    if (as_roberta) result.pair.push_back({kToken, 0, end});
    result.pair.insert(result.pair.end(), {{kSecondText, type}, {kToken, type, end}});
    return result;
  }

  std::vector<Token> tokens_before() const {
    std::vector<Token> ids;
    for (const Part& part : single) {
      if (part.kind != Part::Kind::kToken) break;
      ids.push_back(part.id);
    }
    return ids;
  }
};

}  // namespace stagecoach
