// Finds a model's files: in a folder, in the Hugging Face cache, or on the hub.
//
// The cache has the layout of Hugging Face's own clients, so a model is downloaded once for all of
// them. HF_HUB_CACHE, HF_HOME and XDG_CACHE_HOME place it, HF_ENDPOINT names the server, and
// HF_HUB_OFFLINE forbids downloads. They send no token.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

// Among the `files` below, this also stands for an index of shards, with all its shards.
inline constexpr char kWeights[] = "model.safetensors";

// A folder that holds all of `files`. `model` is a folder, or else a name on the hub, such as
// "distilbert/distilgpt2". A model that is in the cache is not checked for updates.
std::filesystem::path model_folder(const std::string& model, const std::vector<std::string>& files);

// What to give load_safetensors: the folder's one file of weights, or else its index of shards.
std::filesystem::path weights_in(const std::filesystem::path& folder);

}  // namespace examples
