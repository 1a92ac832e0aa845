// Fetches a URL with Go's default client, and with one that ignores the proxy variables.
package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
)

func get(name string, client *http.Client) {
	response, err := client.Get(os.Args[1])
	if err != nil {
		fmt.Printf("%s: %s\n", name, err)
		return
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Printf("%s: %s\n", name, bytes.TrimSpace(body))
}

func main() {
	get("default", http.DefaultClient)
	get("own transport", &http.Client{Transport: &http.Transport{}})
}
