package main

import (
	"net/http"
	"os"
	"os/exec"
)

// bareCommand makes this program one of bareServers, in a process of its own as weir is.
const bareCommand = "serve-bare"

// bareServers do as little as they can.
var bareServers = map[string]http.HandlerFunc{
	"429":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
	"chat": streamChat,
}

func startBare(kind string) string {
	addr := freeAddr()
	return startServer(exec.Command(must(os.Executable()), bareCommand, kind, addr), addr)
}
