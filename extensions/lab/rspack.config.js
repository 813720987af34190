// The default ids are hashes of absolute paths, so each clone would build other bytes.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
