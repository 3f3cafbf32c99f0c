#include "lamina/examples/pose_graph/g2o.h"

#include <map>

#include <Eigen/Cholesky>
#include <Eigen/Geometry>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace examples {
namespace {

// A pose in the plane is one in space that turns about z.
struct Pose {
  Eigen::Vector3d place = Eigen::Vector3d::Zero();
  Eigen::Quaterniond turn = Eigen::Quaterniond::Identity();

  Pose operator*(const Pose& other) const {
    return {place + turn * other.place, (turn * other.turn).normalized()};
  }
  Pose inverse() const { return {turn.conjugate() * -place, turn.conjugate()}; }
};

struct Vertex {
  const Line* first_mention = nullptr;
  std::optional<Pose> pose;
  std::vector<size_t> edges;
  bool is_fixed = false;
  bool is_reached = false;
  int64_t position = 0;
};

struct Edge {
  Vertex* from;
  Vertex* to;
  Pose measured;
  std::array<double, 2> weights;
};

class Reader {
 public:
  explicit Reader(const TextFile& file) : file_(file) {
    for (const Line& line : file.lines()) {
      if (line.words[0][0] != '#') read(line);
    }
    if (edges_.empty()) file.fail(file.lines().back(), "the file has no edges");
    spread_from_fixed();
  }

  G2oFile result() {
    std::vector<int64_t> ids;
    std::vector<int64_t> slots;
    std::vector<double> poses;
    int64_t free_count = 0;
    for (auto& [id, vertex] : vertices_) {
      vertex.position = std::ssize(ids);
      ids.push_back(id);
      slots.push_back(vertex.is_fixed ? 0 : ++free_count);
      append(vertex.pose.value(), poses);
    }
    std::vector<int64_t> from;
    std::vector<int64_t> to;
    std::vector<double> measured;
    std::vector<double> weights;
    for (const Edge& edge : edges_) {
      from.push_back(edge.from->position);
      to.push_back(edge.to->position);
      append(edge.measured, measured);
      weights.insert(weights.end(), edge.weights.begin(), edge.weights.end());
    }
    using lamina::tensor;
    return {{tensor(poses).view({-1, pose_size()}), tensor(slots), free_count, tensor(from),
             tensor(to), tensor(measured).view({-1, pose_size()}), tensor(weights).view({-1, 2})},
            ids};
  }

 private:
  int pose_size() const { return dims_ == 2 ? 3 : 7; }
  int freedoms() const { return dims_ == 2 ? 3 : 6; }

  void read(const Line& line) {
    const std::string& tag = line.words[0];
    if (tag == "FIX") {
      for (size_t i = 1; i < line.words.size(); ++i) vertex(line, i).is_fixed = true;
      return;
    }
    const bool is_edge = tag == "EDGE_SE2" || tag == "EDGE_SE3:QUAT";
    if (!is_edge && tag != "VERTEX_SE2" && tag != "VERTEX_SE3:QUAT")
      file_.fail(line,
                 "\"" + tag +
                     "\" is none of VERTEX_SE2, EDGE_SE2, VERTEX_SE3:QUAT, EDGE_SE3:QUAT and FIX");
    const int dims = tag.back() == '2' ? 2 : 3;
    if (std::exchange(dims_, dims) == 5 - dims)
      file_.fail(line, "the file mixes poses in the plane and in space");
    const int length =
        is_edge ? 2 + pose_size() + freedoms() * (freedoms() + 1) / 2 : 1 + pose_size();
    if (std::ssize(line.words) != 1 + length)
      file_.fail(line,
                 absl::StrCat(tag, " takes ", length, " numbers, and has ", line.words.size() - 1));
    Vertex& first = vertex(line, 1);
    if (!is_edge) {
      if (first.pose) file_.fail(line, "pose " + line.words[1] + " has a vertex already");
      first.pose = pose(line, 2);
      return;
    }
    Vertex& second = vertex(line, 2);
    for (Vertex* end : {&first, &second}) end->edges.push_back(edges_.size());
    edges_.push_back({&first, &second, pose(line, 3), weights(line)});
  }

  Vertex& vertex(const Line& line, size_t i) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(line.words[i], &id))
      file_.fail(line, "a pose's number is \"" + line.words[i] + "\", which is not an integer");
    return vertices_.try_emplace(id, Vertex{&line}).first->second;
  }

  Pose pose(const Line& line, size_t first) const {
    const auto at = [&](size_t i) { return file_.number(line, first + i, "a coordinate"); };
    if (dims_ == 2)
      return {{at(0), at(1), 0},
              Eigen::Quaterniond(Eigen::AngleAxisd(at(2), Eigen::Vector3d::UnitZ()))};
    const Eigen::Quaterniond turn(at(6), at(3), at(4), at(5));
    if (std::abs(turn.norm() - 1) > 0.1)
      file_.fail(line, absl::StrCat("the quaternion has the length ", turn.norm(), ", and not 1"));
    return {{at(0), at(1), at(2)}, turn.normalized()};
  }

  // The file has the upper triangle of an information matrix. The weights are those of the
  // isotropic noise with the same variance, as in Rosen and others' SE-Sync (2019).
  std::array<double, 2> weights(const Line& line) const {
    Eigen::MatrixXd information(freedoms(), freedoms());
    size_t word = 3 + pose_size();
    for (int i = 0; i < freedoms(); ++i) {
      for (int j = i; j < freedoms(); ++j)
        information(i, j) = information(j, i) =
            file_.number(line, word++, "an entry of the information matrix");
    }
    const auto precision = [&](int first, int size) {
      const Eigen::LLT<Eigen::MatrixXd> factor(information.block(first, first, size, size));
      if (factor.info() != Eigen::Success)
        file_.fail(line, "the information matrix is not positive definite");
      return size / factor.solve(Eigen::MatrixXd::Identity(size, size)).trace();
    };
    return {precision(0, dims_), dims_ == 2 ? precision(2, 1) : precision(3, 3) / 2};
  }

  void spread_from_fixed() {
    if (std::ranges::none_of(vertices_, [](const auto& entry) { return entry.second.is_fixed; }))
      vertices_.begin()->second.is_fixed = true;
    std::vector<Vertex*> reached;
    const auto reach = [&](Vertex& vertex, const Pose& guess) {
      if (std::exchange(vertex.is_reached, true)) return;
      vertex.pose = vertex.pose.value_or(guess);
      reached.push_back(&vertex);
    };
    for (auto& [id, vertex] : vertices_) {
      if (!vertex.is_fixed) continue;
      if (!vertex.pose && (!reached.empty() || vertex.edges.empty()))
        file_.fail(*vertex.first_mention, absl::StrCat("the fixed pose ", id, " has no vertex"));
      reach(vertex, {});
    }
    for (size_t i = 0; i < reached.size();
         ++i) {  // NOLINT(modernize-loop-convert): the list grows.
      const Pose here = reached[i]->pose.value();
      for (const size_t k : reached[i]->edges) {
        reach(*edges_[k].to, here * edges_[k].measured);
        reach(*edges_[k].from, here * edges_[k].measured.inverse());
      }
    }
    for (const auto& [id, vertex] : vertices_) {
      if (!vertex.is_reached)
        file_.fail(*vertex.first_mention,
                   absl::StrCat("no edges join pose ", id, " to a fixed pose"));
    }
  }

  void append(const Pose& pose, std::vector<double>& rows) const {
    rows.insert(rows.end(), pose.place.data(), pose.place.data() + dims_);
    if (dims_ == 2) {
      rows.push_back(2 * std::atan2(pose.turn.z(), pose.turn.w()));
    } else {
      rows.insert(rows.end(), pose.turn.coeffs().data(), pose.turn.coeffs().data() + 4);
    }
  }

  const TextFile& file_;
  int dims_ = 0;
  std::map<int64_t, Vertex> vertices_;
  std::vector<Edge> edges_;
};

}  // namespace

G2oFile read_g2o(const TextFile& file) { return Reader(file).result(); }

}  // namespace examples
