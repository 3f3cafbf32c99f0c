#include "lamina/examples/potential/xyz.h"

#include <map>
#include <ostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace examples {
namespace {

// The words of each key's value. The keys are in lower case.
using Keys = std::map<std::string, Line>;

Keys read_keys(const TextFile& file, const Line& line) {
  const std::string text = absl::StrReplaceAll(
      absl::StrJoin(line.words, " "), {{" = ", "="}, {" =", "="}, {"= ", "="}, {"\\\"", ""}});
  Keys keys;
  for (size_t at = 0, equals = 0; (equals = text.find('=', at)) != std::string::npos;) {
    const std::string before = text.substr(at, equals - at);
    const std::string key = absl::AsciiStrToLower(before.substr(before.rfind(' ') + 1));
    const size_t kind = std::string_view("\"'{[").find(text[equals + 1]);
    const bool list = kind != std::string::npos;
    const size_t start = equals + (list ? 2 : 1);
    size_t end = text.find(list ? "\"'}]"[kind] : ' ', start);
    if (list && text[start - 1] == '[' && text[start] == '[') end = text.find("]]", start);
    if (list && end == std::string::npos) file.fail(line, "a quote or a bracket is not closed");
    at = std::min(end, text.size());
    const Line value = {line.number,
                        absl::StrSplit(text.substr(start, at - start),
                                       absl::ByAnyChar(list ? " ,[]" : " "), absl::SkipEmpty())};
    if (!keys.emplace(key, value).second && (key == "energy" || key == "lattice")) {
      file.fail(line, key + " is given twice");
    }
  }
  return keys;
}

// Where the values are on an atom's line.
struct Columns {
  size_t element = 0;
  size_t position = 1;
  size_t force = 4;
  size_t count = 7;
};

Columns read_columns(const TextFile& file, const Keys& keys) {
  const auto entry = keys.find("properties");
  if (entry == keys.end()) return {};
  const Line parts = {entry->second.number,
                      absl::StrSplit(absl::StrJoin(entry->second.words, ""), ':')};
  if (parts.words.size() % 3 != 0) file.fail(parts, "Properties must be a run of name:type:count");
  std::map<std::string, std::pair<size_t, int64_t>> found;
  size_t count = 0;
  for (size_t i = 0; i < parts.words.size(); i += 3) {
    const int64_t width = file.count(parts, i + 2, "the number of a property's columns");
    if (width > 1'000'000) file.fail(parts, "a property has over a million columns");
    found.emplace(absl::AsciiStrToLower(parts.words[i]), std::pair(count, width));
    count += width;
  }
  const auto first_of = [&](const std::vector<std::string>& names, int64_t width) {
    for (const std::string& name : names) {
      if (found.contains(name) && found[name].second == width) return found[name].first;
    }
    file.fail(parts, absl::StrFormat("Properties has no %s of %d column%s",
                                     absl::StrJoin(names, " or "), width, width > 1 ? "s" : ""));
  };
  return {first_of({"species", "z"}, 1), first_of({"pos", "positions"}, 3),
          first_of({"ref_forces", "forces", "force"}, 3), count};
}

Vector read_vector(const TextFile& file, const Line& line, size_t first, const std::string& what) {
  return {file.number(line, first, "the x of " + what),
          file.number(line, first + 1, "the y of " + what),
          file.number(line, first + 2, "the z of " + what)};
}

double read_energy(const TextFile& file, const Line& comment, const Keys& keys) {
  for (const char* name : {"ref_energy", "energy"}) {
    if (!keys.contains(name)) continue;
    if (keys.at(name).words.size() > 1) file.fail(comment, "the energy must be one number");
    return file.number(keys.at(name), 0, "the energy");
  }
  if (keys.empty() && comment.words.size() == 1) return file.number(comment, 0, "the energy");
  file.fail(comment, "the line after the count has no energy=...");
}

void read_cell(const TextFile& file, const Keys& keys, Structure& structure) {
  const auto lattice = keys.find("lattice");
  if (lattice != keys.end()) {
    if (lattice->second.words.size() != 9) {
      file.fail(lattice->second, "Lattice must be nine numbers in quotes");
    }
    for (size_t row = 0; row < 3; ++row) {
      structure.cell[row] = read_vector(file, lattice->second, 3 * row, "a row of Lattice");
      structure.periodic[row] = true;
    }
  }
  const auto pbc = keys.find("pbc");
  for (size_t row = 0; row < 3 && pbc != keys.end(); ++row) {
    const std::vector<std::string>& words = pbc->second.words;
    const std::string flag = words.size() == 3 ? absl::AsciiStrToLower(words[row]) : "";
    structure.periodic[row] = flag == "t" || flag == "true" || flag == "1";
    if (!structure.periodic[row] && flag != "f" && flag != "false" && flag != "0") {
      file.fail(pbc->second, "pbc must be three of T and F in quotes");
    }
    if (structure.periodic[row] && lattice == keys.end()) {
      file.fail(pbc->second, "pbc says that the frame repeats, and there is no Lattice");
    }
  }
}

}  // namespace

std::vector<Structure> read_frames(const TextFile& file) {
  std::vector<Structure> frames;
  auto next = file.lines().begin();
  const auto end = file.lines().end();
  const auto has_more = [&] {
    while (next != end && next->words[0].starts_with('#')) ++next;
    return next != end;
  };
  while (has_more()) {
    const Line& header = *next++;
    if (header.words.size() > 3 && !frames.empty()) {
      file.fail(header, "expected the count that starts a frame. Is the last count too low?");
    }
    const int64_t count = file.count(header, 0, "the number of atoms");
    if (next == end) file.fail(header, "the file ends after a frame's count");
    const Line& comment = *next++;
    const Keys keys = read_keys(file, comment);
    const Columns columns = read_columns(file, keys);
    Structure& frame = frames.emplace_back();
    frame.energy = read_energy(file, comment, keys);
    read_cell(file, keys, frame);

    for (int64_t atom = 1; atom <= count; ++atom) {
      const auto promise = [&] {
        return absl::StrFormat("atom %d of the %d that line %d counts", atom, count, header.number);
      };
      if (!has_more()) file.fail(file.lines().back(), "the file ends before " + promise());
      const Line& line = *next++;
      const size_t found = std::find_if(line.words.begin(), line.words.end(),
                                        [](const auto& word) { return word.starts_with('#'); }) -
                           line.words.begin();
      if (found != columns.count) {
        file.fail(line, absl::StrFormat("expected %d columns with spaces between them for %s, and "
                                        "found %d",
                                        columns.count, promise(), found));
      }
      const std::string& name = line.words[columns.element];
      const std::optional<int64_t> element = atomic_number(name);
      if (!element) {
        file.fail(line, "\"" + absl::Utf8SafeCHexEscape(name.substr(0, 40)) + "\" is no element");
      }
      frame.elements.push_back(*element);
      frame.positions.push_back(read_vector(file, line, columns.position, "the position"));
      frame.forces.push_back(read_vector(file, line, columns.force, "the force"));
    }
  }
  if (frames.empty()) file.fail(file.lines().back(), "the file has no frame");
  return frames;
}

void write_frame(std::ostream& out, const Structure& structure) {
  const auto spelt = [](const Vector& v) {
    return absl::StrFormat("%.17g %.17g %.17g", v[0], v[1], v[2]);
  };
  out << structure.elements.size() << "\nProperties=species:S:1:pos:R:3:forces:R:3"
      << absl::StrFormat(" energy=%.17g", structure.energy);
  if (structure.periodic != std::array<bool, 3>{}) {
    const auto& [a, b, c] = structure.cell;
    const auto flag = [&](int row) { return structure.periodic[row] ? 'T' : 'F'; };
    out << absl::StrFormat(R"( Lattice="%s %s %s" pbc="%c %c %c")", spelt(a), spelt(b), spelt(c),
                           flag(0), flag(1), flag(2));
  }
  out << '\n';
  for (size_t i = 0; i < structure.elements.size(); ++i) {
    out << element_symbol(structure.elements[i]) << ' ' << spelt(structure.positions[i]) << ' '
        << spelt(structure.forces[i]) << '\n';
  }
}

}  // namespace examples
