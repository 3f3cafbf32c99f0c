#include "lamina/io/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "lamina/io/json.h"

namespace lamina::internal::stored {
namespace {

constexpr uint32_t kLocalHeader = 0x04034b50;
constexpr uint32_t kDirectoryEntry = 0x02014b50;
constexpr uint32_t kEnd = 0x06054b50;
constexpr uint32_t kEnd64 = 0x06064b50;
constexpr uint32_t kEnd64Locator = 0x07064b50;
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;

constexpr uint16_t kEncrypted = 1;
constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
// The value is in the zip64 field.
constexpr uint32_t kElsewhere = UINT32_MAX;

// Two bits of deflate stand for at most 258 bytes.
constexpr uint64_t kHighestRatio = 1032;
// zlib counts in 32 bits.
constexpr size_t kLargestPiece = size_t{1} << 30;

uint32_t checksum(uint32_t so_far, std::string_view bytes) {
  if (bytes.empty()) return so_far;
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Hands a stream that has run dry the next piece of `rest`.
void feed(z_stream& stream, std::string_view& rest) {
  if (stream.avail_in > 0) return;
  stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
  stream.avail_in = std::min(rest.size(), kLargestPiece);
  rest.remove_prefix(stream.avail_in);
}

// A cursor just past the signature of the record at `position`.
Cursor record(std::string_view bytes, uint64_t position, uint32_t signature, const char* what) {
  Cursor cursor(bytes, what);
  cursor.take(position);
  if (cursor.number<uint32_t>() != signature) fail(what, " is damaged");
  return cursor;
}

size_t find_end(std::string_view archive) {
  // A comment may follow it.
  for (size_t comment = 0; comment <= UINT16_MAX && comment + kEndBytes <= archive.size();
       ++comment) {
    Cursor cursor(archive.substr(archive.size() - kEndBytes - comment), "the end");
    if (cursor.number<uint32_t>() != kEnd) continue;
    cursor.take(16);
    if (cursor.number<uint16_t>() <= comment) return archive.size() - kEndBytes - comment;
  }
  if (archive.starts_with("PK")) fail("it is cut short: the zip directory at its end is missing");
  refuse_other_formats(archive);
  fail("it is not a zip archive");
}

struct Directory {
  uint64_t count;
  uint64_t size;
  uint64_t start;
};

Directory find_directory(std::string_view archive) {
  const size_t end = find_end(archive);
  if (end >= kLocatorBytes) {
    Cursor locator(archive.substr(end - kLocatorBytes), "the zip64 locator");
    if (locator.number<uint32_t>() == kEnd64Locator) {
      locator.take(4);
      Cursor wide = record(archive, locator.number<uint64_t>(), kEnd64, "the zip64 end record");
      wide.take(12);
      if (wide.number<uint64_t>() != 0) fail("it is one part of a split archive");
      wide.take(8);
      return {wide.number<uint64_t>(), wide.number<uint64_t>(), wide.number<uint64_t>()};
    }
  }
  Cursor narrow = record(archive, end, kEnd, "the end record");
  if (narrow.number<uint32_t>() != 0) fail("it is one part of a split archive");
  narrow.take(2);
  return {narrow.number<uint16_t>(), narrow.number<uint32_t>(), narrow.number<uint32_t>()};
}

void widen(std::string_view extra, std::initializer_list<uint64_t*> values) {
  for (Cursor fields(extra, "an extra field"); fields.rest().size() >= 4;) {
    const auto kind = fields.number<uint16_t>();
    Cursor field(fields.take(fields.number<uint16_t>()), "the zip64 field");
    if (kind != kZip64Field) continue;
    for (uint64_t* value : values) {
      if (*value == kElsewhere) *value = field.number<uint64_t>();
    }
    return;
  }
}

// Reads the next entry of the directory. `body` is all that precedes the directory.
ZipMember next_member(Cursor& entry, std::string_view body) {
  if (entry.number<uint32_t>() != kDirectoryEntry) fail("the zip directory is damaged");
  entry.take(4);
  const auto flags = entry.number<uint16_t>();
  const auto method = entry.number<uint16_t>();
  entry.take(4);
  ZipMember member = {.deflated = method == kDeflated, .crc = entry.number<uint32_t>()};
  uint64_t stored = entry.number<uint32_t>();
  member.size = entry.number<uint32_t>();
  const auto name_bytes = entry.number<uint16_t>();
  const auto extra_bytes = entry.number<uint16_t>();
  const auto comment_bytes = entry.number<uint16_t>();
  entry.take(8);
  uint64_t position = entry.number<uint32_t>();
  member.name = entry.take(name_bytes);
  widen(entry.take(extra_bytes), {&member.size, &stored, &position});
  entry.take(comment_bytes);

  const auto locate = [&] {
    if ((flags & kEncrypted) != 0) fail("it is encrypted");
    if (method != 0 && !member.deflated) {
      fail("it is compressed by zip's method ", method, ", and only deflate can be read");
    }
    Cursor local = record(body, position, kLocalHeader, "its header");
    local.take(22);
    const auto local_name_bytes = local.number<uint16_t>();
    const auto local_extra_bytes = local.number<uint16_t>();
    if (local.take(local_name_bytes) != member.name) fail("its header has another name");
    local.take(local_extra_bytes);
    member.data = Cursor(local.rest(), "its data").take(stored);
    if (member.deflated ? member.size / kHighestRatio > stored : member.size != stored) {
      fail("its ", stored, " bytes cannot unpack to the ", member.size, " that it claims");
    }
  };
  within(locate, "the member ", shown(member.name));
  return member;
}

void deflate_to(Output& out, std::initializer_list<std::string_view> pieces) {
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    fail("there is no memory to compress it");
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, deflateEnd);
  std::string buffer(size_t{1} << 16, '\0');
  const auto step = [&](int flush) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    const int status = deflate(&stream, flush);
    if (status != Z_OK && status != Z_STREAM_END) fail("zlib failed: ", zError(status));
    out.append({buffer.data(), buffer.size() - stream.avail_out});
    return status;
  };
  for (std::string_view rest : pieces) {
    while (!rest.empty() || stream.avail_in > 0) {
      feed(stream, rest);
      step(Z_NO_FLUSH);
    }
  }
  for (int status = Z_OK; status != Z_STREAM_END;) status = step(Z_FINISH);
}

}  // namespace

std::vector<ZipMember> zip_members(std::string_view archive) {
  const Directory directory = find_directory(archive);
  Cursor whole(archive, "the zip directory");
  const std::string_view body = whole.take(directory.start);
  std::vector<ZipMember> members;
  for (Cursor entries(whole.take(directory.size), "the zip directory"); !entries.rest().empty();) {
    members.push_back(next_member(entries, body));
  }
  if (members.size() != directory.count) {
    fail("the zip directory has ", members.size(), " entries, and claims ", directory.count);
  }
  std::sort(members.begin(), members.end(),
            [](const ZipMember& a, const ZipMember& b) { return a.data.data() < b.data.data(); });
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i - 1].data.data() + members[i - 1].data.size() < members[i].data.data()) continue;
    fail("the members ", shown(members[i - 1].name), " and ", shown(members[i].name), " overlap");
  }
  return members;
}

Unzipper::Unzipper(const ZipMember& member) : member_(member), rest_(member.data) {
  if (!member.deflated) return;
  stream_.reset(new z_stream(), [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  if (inflateInit2(stream_.get(), -MAX_WBITS) != Z_OK) fail("there is no memory to unpack it");
}

// Returns how many bytes there were, up to `count`.
size_t Unzipper::inflate_into(char* into, size_t count) {
  size_t done = 0;
  for (int status = Z_OK; done < count && status != Z_STREAM_END;) {
    feed(*stream_, rest_);
    const size_t room = std::min(count - done, kLargestPiece);
    stream_->next_out = reinterpret_cast<Bytef*>(into + done);
    stream_->avail_out = room;
    status = inflate(stream_.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      fail("its compressed data is damaged: ",
           stream_->msg != nullptr ? stream_->msg : "it ends early");
    }
    done += room - stream_->avail_out;
  }
  return done;
}

void Unzipper::read(char* into, size_t count) {
  const size_t found = member_.deflated ? inflate_into(into, count) : rest_.copy(into, count);
  if (found < count) fail("it unpacks to less than the ", member_.size, " bytes that it claims");
  if (!member_.deflated) rest_.remove_prefix(count);
  crc_ = checksum(crc_, {into, count});
}

void Unzipper::finish() {
  char more = 0;
  if (member_.deflated ? inflate_into(&more, 1) > 0 : !rest_.empty()) {
    fail("it unpacks to more than the ", member_.size, " bytes that it claims");
  }
  if (crc_ != member_.crc) fail("its data is damaged: the checksum is wrong");
}

// Every size goes in a zip64 field, so that small and large archives are written alike.
void Zipper::add(const std::string& name, std::initializer_list<std::string_view> pieces) {
  check_utf8(name);
  if (name.size() > UINT16_MAX) fail("a name in a zip archive has at most 65535 bytes");
  if (name.find('\0') != std::string::npos) fail("a name in a zip archive cannot hold a NUL");
  uint32_t crc = 0;
  uint64_t size = 0;
  for (const std::string_view piece : pieces) {
    crc = checksum(crc, piece);
    size += piece.size();
  }
  constexpr uint32_t kStartOf1980 = 0x00210000;
  const std::string common =
      packed(kZip64Version, kUtf8Names, deflate_ ? kDeflated : uint16_t{0}, kStartOf1980, crc,
             kElsewhere, kElsewhere, static_cast<uint16_t>(name.size()));
  const uint64_t position = out_.size();
  out_.append(packed(kLocalHeader) + common + packed(uint16_t{20}) + name +
              packed(kZip64Field, uint16_t{16}, size, size));
  const uint64_t start = out_.size();
  if (deflate_) {
    deflate_to(out_, pieces);
    out_.overwrite(start - sizeof(uint64_t), packed(out_.size() - start));
  } else {
    for (const std::string_view piece : pieces) out_.append(piece);
  }
  directory_ += packed(kDirectoryEntry, kZip64Version) + common + packed(uint16_t{28}) +
                std::string(10, '\0') + packed(kElsewhere) + name +
                packed(kZip64Field, uint16_t{24}, size, out_.size() - start, position);
  ++count_;
}

void Zipper::finish() {
  const uint64_t start = out_.size();
  const uint64_t size = directory_.size();
  out_.append(directory_);
  // NumPy knows an empty archive by its plain end record.
  if (count_ > 0) {
    out_.append(packed(kEnd64, uint64_t{44}, kZip64Version, kZip64Version, uint64_t{0}, count_,
                       count_, size, start, kEnd64Locator, uint32_t{0}, start + size, uint32_t{1}));
  }
  const auto count = static_cast<uint16_t>(std::min<uint64_t>(count_, UINT16_MAX));
  const auto capped = [](uint64_t value) -> uint32_t {
    return std::min<uint64_t>(value, kElsewhere);
  };
  out_.append(packed(kEnd, uint32_t{0}, count, count, capped(size), capped(start), uint16_t{0}));
}

}  // namespace lamina::internal::stored
