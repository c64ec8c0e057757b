// This file keeps Go tools out of node_modules, where some packages ship Go source.
module weir-client
