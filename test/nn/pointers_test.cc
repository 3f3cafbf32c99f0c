// Trees see through pointers and every standard container, and refuse what would hide a tensor.
#include <any>
#include <queue>
#include <span>

#include "lamina/nn/nn.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

struct Shared {
  std::shared_ptr<nn::Linear> body = std::make_shared<nn::Linear>(2, 2);
  std::deque<nn::Linear> queue = {nn::Linear(2, 2)};
  std::list<std::shared_ptr<nn::Linear>> list = {std::make_shared<nn::Linear>(2, 2)};
  std::forward_list<Tensor> scales = {ones({2})};
  std::variant<nn::Identity, nn::Linear> choice = nn::Linear(2, 2);
  std::multimap<std::string, Tensor> shifts = {{"a", ones({2})}};
  Tensor pair[2] = {ones({2}), ones({2})};
  std::shared_ptr<nn::Linear> absent;
  std::shared_ptr<nn::Dropout> dropout = std::make_shared<nn::Dropout>(nn::Dropout{0});

  Tensor operator()(X x) const {
    const Tensor y = (*list.front())(queue[0]((*body)(x))) * scales.front() * pair[0] + pair[1];
    return (*dropout)(std::get<nn::Linear>(choice)(y + shifts.begin()->second));
  }
};
LAMINA_TREE(Shared, body, queue, list, scales, choice, shifts, pair, absent, dropout);

struct Unique {
  Unique() : head(std::make_unique<nn::Linear>(2, 1)) {
    blocks.push_back(std::make_unique<nn::Linear>(2, 2));
  }
  Tensor operator()(X x) const { return (*head)((*blocks[0])(x)) * (negates ? -1 : 1); }

  std::vector<std::unique_ptr<nn::Linear>> blocks;
  std::unique_ptr<nn::Linear> head;
  bool negates = false;
};
LAMINA_TREE(Unique, blocks, head, negates);

struct PartlyDeclared {
  std::unique_ptr<nn::Linear> head = std::make_unique<nn::Linear>(2, 1);
  std::string name;
};
LAMINA_TREE(PartlyDeclared, head);

struct Borrowing {
  Tensor operator()(X x) const { return layer.get()(x); }
  std::reference_wrapper<nn::Linear> layer;
};
LAMINA_TREE(Borrowing, layer);

// One step must move every parameter down its gradient, which eager autograd gives independently.
template <class Module>
void expect_trained(Module& net, size_t parameters) {
  const auto loss = [](const auto& model) { return sum(square(model(ones({2})))); };
  const auto before = nn::deep_copy(net);
  const nn::NamedTensors old = nn::named_parameters(before);
  ASSERT_EQ(old.size(), parameters);
  EXPECT_EQ(nn::state_dict(net).size(), parameters);
  const Generator::State draws = default_generator().get_state();
  const optim::SGD optimizer(net, {.lr = 0.5});
  optimizer.step(net, grad(loss)(net));
  EXPECT_EQ(default_generator().get_state(), draws);

  nn::requires_grad_(before);
  loss(internal::root_of<const Module>(before)).backward();
  const nn::NamedTensors now = nn::named_parameters(net);
  for (size_t i = 0; i < parameters; ++i) {
    const Tensor& start = old[i].second;
    EXPECT_GT(abs(start.grad()).sum().template item<double>(), 0) << old[i].first;
    EXPECT_TRUE(close(now[i].second, start.detach() - 0.5 * start.grad())) << old[i].first;
  }
}

TEST(Pointers, SharedLayersAndStandardContainersAreTrainedSavedAndCopied) {
  Shared net;
  expect_trained(net, 12);
  EXPECT_NE(nn::deep_copy(net).body, net.body);
  for (const char* name : {"body.weight", "list.0.bias", "choice.weight", "shifts.a", "pair.1"}) {
    EXPECT_TRUE(nn::state_dict(net).contains(name)) << name;
  }
  EXPECT_FALSE(nn::eval(net).dropout->training);
}

TEST(Pointers, UniqueLayersAreTrainedSavedAndCopied) {
  Unique net;
  net.negates = true;
  expect_trained(net, 4);
  EXPECT_TRUE(nn::deep_copy(net).negates);
  EXPECT_TRUE(throws([] { nn::deep_copy(PartlyDeclared()); }, "Name them all"));
  const auto apply = [](const Unique& model, X x) { return model(x); };
  const Tensor xs = ones({3, 2});
  EXPECT_TRUE(close(vmap(apply, {.in_dims = {std::nullopt, 0}})(net, xs), net(xs)));
  EXPECT_TRUE(close(make_fx(apply)(net, xs)(net, xs), net(xs)));
  EXPECT_TRUE(
      close(compile(grad([](const Unique& m) { return sum(m(ones({2}))); }))(net).head->bias,
            -ones({1})));
}

TEST(Pointers, ReferencedLayersAreTrainedSavedAndCopied) {
  nn::Linear layer(2, 2);
  Borrowing net = {layer};
  expect_trained(net, 2);
  const nn::Linear slope =
      grad([](const nn::Linear& own) { return sum(own(ones({2}))); })(std::ref(layer));
  EXPECT_TRUE(close(slope.bias, ones({2})));

  Tensor a = f64(1.0);
  const std::vector<std::reference_wrapper<Tensor>> parameters = {a};
  optim::SGD(parameters, {.lr = 1}).step(parameters, grad([](const auto& all) {
                                           return 3 * all[0].get();
                                         })(parameters));
  EXPECT_TRUE(close(a, f64(-2.0)));
}

TEST(Pointers, NoTransformChangesTheCallersObject) {
  const auto layer = std::make_shared<nn::Linear>(2, 2);
  const Tensor weight = layer->weight;
  const auto give = [&](X x) { return std::pair(x * 2, layer); };
  tree_map([](X x) { return x * 0; }, layer);
  vjp(give, ones({2}));
  jacfwd(give)(ones({2}));
  make_fx(give)(ones({2}));
  nn::loss_and_grads([](const auto& own) { return sum((*own)(ones({2}))); })(layer);
  nn::grads(layer);
  EXPECT_EQ(vmap(give)(ones({3, 2})).second->weight.shape(), Shape({3, 2, 2}));
  EXPECT_EQ(compile(give)(ones({2})).second, layer);
  EXPECT_TRUE(internal::same_handle(layer->weight, weight));
}

TEST(Pointers, OneLayerInTwoPlacesIsTied) {
  const auto layer = std::make_shared<nn::Linear>(1, 1);
  const std::vector<std::shared_ptr<nn::Linear>> net = {layer, layer};
  const Tensor before = layer->bias.clone();
  optim::SGD(net, {.lr = 1}).step(net, grad([](const auto& m) {
                                    return sum(m[0]->bias + 2 * m[1]->bias);
                                  })(net));
  EXPECT_TRUE(close(layer->bias, before - 3));
  EXPECT_EQ(nn::named_parameters(nn::deep_copy(net)).size(), 2);
}

struct Link {
  Tensor value;
  std::shared_ptr<Link> next;
};
LAMINA_TREE(Link, value, next);

struct Base {
  virtual ~Base() = default;
  Tensor w = ones({1});
};
LAMINA_TREE(Base, w);
struct Derived : Base {
  Tensor more = ones({1});
};

TEST(Pointers, ACycleOrADerivedObjectIsAnError) {
  const auto link = std::make_shared<Link>(Link{ones({1})});
  link->next = link;
  EXPECT_TRUE(throws([&] { nn::state_dict(link); }, "points at itself"));
  EXPECT_TRUE(throws([&] { nn::deep_copy(link); }, "points at itself"));
  link->next = nullptr;
  EXPECT_TRUE(throws([] { nn::state_dict(std::shared_ptr<Base>(new Derived)); }, "derived class"));
}

// LAMINA_TREE asserts that this is false of each member that it names.
using internal::hides_tensors;

struct Undeclared {
  int before;
  Tensor w;
};
struct Nested {
  double a;
  std::optional<std::vector<Undeclared>> inner;
};
class Private {
  Tensor w_;
};
struct Interface {
  virtual ~Interface() = default;
  virtual Tensor forward(X x) = 0;
};
struct MyLinear : nn::Linear {};
struct Config {
  std::string name;
  std::vector<int> sizes;
  std::optional<double> rate;
  const Config* parent;
};

static_assert(hides_tensors<Undeclared>() && hides_tensors<Nested>() && hides_tensors<Private>());
static_assert(hides_tensors<nn::Linear*>() && hides_tensors<std::weak_ptr<nn::Linear>>());
static_assert(hides_tensors<std::span<Tensor>>() && hides_tensors<std::queue<Tensor>>());
static_assert(hides_tensors<std::vector<std::shared_ptr<Interface>>>() &&
              hides_tensors<std::any>());
static_assert(hides_tensors<MyLinear>() && hides_tensors<std::set<std::shared_ptr<nn::Linear>>>());
static_assert(!hides_tensors<Config>() && !hides_tensors<std::shared_ptr<const Config>>());
static_assert(!hides_tensors<Shape>() && !hides_tensors<const double*>() &&
              !hides_tensors<void*>());
static_assert(!hides_tensors<Function>() && !hides_tensors<Tensor (*)(X)>() &&
              !hides_tensors<Shared>());

struct Tied {
  Tensor a, b;
};
LAMINA_TREE(Tied, a, b);

template <class Gradient>
constexpr bool kClipsAlone = requires(Gradient gradient) {
  optim::clip_norm_(gradient, 1.0);
}
|| requires(Gradient gradient) { optim::clip_value_(gradient, 1.0); };
static_assert(kClipsAlone<Tensors> && !kClipsAlone<Tied> && !kClipsAlone<std::vector<nn::Linear>>);

TEST(Clipping, CountsATiedWeightOnce) {
  const Tensor w = f64({0.0});
  const Tied model = {w, w};
  const auto slope = [&] {
    return grad([](const Tied& m) { return sum(3 * m.a + 4 * m.b); })(model);
  };
  const Tied by_norm = slope();
  EXPECT_TRUE(close(optim::clip_norm_(model, by_norm, 1.0), f64(7.0)));
  EXPECT_TRUE(close(by_norm.a + by_norm.b, f64({1.0}), 1e-6));
  const Tied by_value = slope();
  optim::clip_value_(model, by_value, 5.0);
  EXPECT_TRUE(close(by_value.a + by_value.b, f64({5.0})));
}

}  // namespace
}  // namespace lamina::test
