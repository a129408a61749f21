#include "client/cli/lettering.h"

#include <string_view>

namespace stoker {
namespace {

/// From the space on. Each digit is a row of a letter, in base 32, with the left dot as its highest
/// bit. The eighth row is below the line.
constexpr std::string_view kLetters =
    "00000000 44444040 AA000000 AAVAVAA0 4FKE5U40 OP248J30 CIK8LID0 44000000 24888420 84222480 "
    "04LEL400 044V4400 0000C480 000V0000 00000CC0 11248GG0 EHJLPHE0 4C4444E0 EH1248V0 U11E11U0 "
    "26AIV220 VGU11HE0 68GUHHE0 V1248880 EHHEHHE0 EHHF12C0 0CC0CC00 0CC0C480 248G8420 00V0V000 "
    "84212480 EH124040 EHNLNGE0 4AHHVHH0 UHHUHHU0 EHGGGHE0 UHHHHHU0 VGGUGGV0 VGGUGGG0 EHGJHHF0 "
    "HHHVHHH0 E44444E0 72222IC0 HIKOKIH0 GGGGGGV0 HRLLHHH0 HPPLJJH0 EHHHHHE0 UHHUGGG0 EHHHLID0 "
    "UHHUKIH0 FGGE11U0 V4444440 HHHHHHE0 HHHHAA40 HHHLLRH0 HHA4AHH0 HHA44440 V1248GV0 E88888E0 "
    "GG842110 E22222E0 4AH00000 000000V0 84000000 00E1FHF0 GGUHHHU0 00FGGGF0 11FHHHF0 00EHVGE0 "
    "698S8880 00FHHF1E GGUHHHH0 40C444E0 20622IC0 GGIKOKI0 C44444E0 00QLLLL0 00UHHHH0 00EHHHE0 "
    "00UHHUGG 00FHHF11 00MPGGG0 00FGE1U0 88S88960 00HHHHF0 00HHAA40 00HHLLA0 00HA4AH0 00HHHF1E "
    "00V248V0 24484420 44444440 84424480 008L2000 ";

}  // namespace

bool has_dot(char letter, int x, int y) {
  if (letter < ' ' || letter > '~' || x >= 5 || y >= 8) return false;
  const char digit = kLetters[(letter - ' ') * 9 + y];
  return ((digit <= '9' ? digit - '0' : digit - 'A' + 10) >> (4 - x) & 1) != 0;
}

std::vector<std::string> wrapped(const std::string& text, std::size_t letters, std::size_t lines) {
  std::string rest;
  for (const unsigned char byte : text) {
    if ((byte & 0xc0) != 0x80)
      rest += byte > '~' ? '?' : byte < ' ' ? ' ' : static_cast<char>(byte);
  }
  std::vector<std::string> all;
  while (rest.size() > letters && all.size() + 1 < lines) {
    const std::size_t space = rest.rfind(' ', letters);
    const bool breaks_word = space == std::string::npos || space < letters / 2;
    all.push_back(rest.substr(0, breaks_word ? letters : space));
    rest.erase(0, breaks_word ? letters : space + 1);
  }
  if (rest.size() > letters) rest.replace(letters - 2, std::string::npos, "..");
  if (!rest.empty()) all.push_back(rest);
  return all;
}

}  // namespace stoker
