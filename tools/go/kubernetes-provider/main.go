// Serves Pulumi's Kubernetes provider to the tests where its release cannot be downloaded.
// Upstream's own command embeds generated files that its Go module leaves out; no test needs them.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "4.24.0", []byte("{}"), []byte("{}"))
}
