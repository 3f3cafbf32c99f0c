#include "lamina/io/files/zip_writer.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "lamina/io/files/json.h"

namespace lamina::internal::stored {
namespace {

constexpr uint32_t kLocalHeader = 0x04034b50;
constexpr uint32_t kDirectoryEntry = 0x02014b50;
constexpr uint32_t kEnd = 0x06054b50;
constexpr uint32_t kEnd64 = 0x06064b50;
constexpr uint32_t kEnd64Locator = 0x07064b50;

constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
// Marks a value that is in the zip64 field.
constexpr uint32_t kElsewhere = UINT32_MAX;

// zlib counts in 32 bits.
constexpr size_t kLargestChunk = size_t{1} << 30;

uint32_t checksum(uint32_t so_far, std::string_view bytes) {
  if (bytes.empty()) return so_far;
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Gives `stream` the next chunk of `rest`, once it has consumed its input.
void feed(z_stream& stream, std::string_view& rest) {
  if (stream.avail_in > 0) return;
  stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
  stream.avail_in = std::min(rest.size(), kLargestChunk);
  rest.remove_prefix(stream.avail_in);
}

void deflate_to(Output& out, std::initializer_list<std::string_view> chunks) {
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
  for (std::string_view rest : chunks) {
    while (!rest.empty() || stream.avail_in > 0) {
      feed(stream, rest);
      step(Z_NO_FLUSH);
    }
  }
  for (int status = Z_OK; status != Z_STREAM_END;) status = step(Z_FINISH);
}

}  // namespace

// Every size goes in a zip64 field, so that small and large archives are written alike.
void Zipper::add(const std::string& name, std::initializer_list<std::string_view> chunks) {
  check_utf8(name);
  if (name.size() > UINT16_MAX) fail("a name in a zip archive has at most 65535 bytes");
  // Before 1.11, libzip refuses the whole archive for such a name.
  const auto is_control = [](uint8_t c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; };
  if (std::any_of(name.begin(), name.end(), is_control)) {
    fail("a name in a zip archive cannot hold a control character other than a tab or a line end");
  }
  uint32_t crc = 0;
  uint64_t size = 0;
  for (const std::string_view chunk : chunks) {
    crc = checksum(crc, chunk);
    size += chunk.size();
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
    deflate_to(out_, chunks);
    out_.overwrite(start - sizeof(uint64_t), packed(out_.size() - start));
  } else {
    for (const std::string_view chunk : chunks) out_.append(chunk);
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
