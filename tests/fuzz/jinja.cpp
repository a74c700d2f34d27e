#include "fuzz/target.h"
#include "text/chat_template.h"

using namespace stagecoach;

void take_input(std::string_view input, const test::Scratch& scratch) {
  const ChatTemplate chats = ChatTemplate::load({}, scratch.write("a.jinja", input).string());
  Chat chat;
  for (const char* role : {"system", "user", "assistant", "user", "assistant"}) {
    chat.add(role, " Café <b>", role[0] == 'a');
  }
  const WrittenChat written = chats.write(chat);
  size_t done = 0;
  for (const Range target : written.targets) {
    if (target.begin < done || target.end > written.text.size()) throw Error("a target is out of place.");
    done = target.end;
  }
}
