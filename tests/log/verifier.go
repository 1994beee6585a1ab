// An independent check of a ledger's proofs, with Go's checksum database packages.
// It prints the size that it verified, or panics.
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func read(name string) string { return string(must(os.ReadFile(name))) }

func open(text string) tlog.Tree {
	key := must(note.NewVerifier(read("key")))
	lines := strings.Split(must(note.Open([]byte(text), note.VerifierList(key))).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

// The hashes after a proof's header lines, and the checkpoint that ends it.
func proof(name string, header int) ([]tlog.Hash, tlog.Tree) {
	head, checkpoint, _ := strings.Cut(read(name), "\n\n")
	var hashes []tlog.Hash
	for _, line := range strings.Split(head, "\n")[header:] {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	return hashes, open(checkpoint)
}

func main() {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return found, nil
	})
	records := strings.Split(strings.TrimSuffix(read("records"), "\n"), "\n")
	for n, record := range records {
		stored = append(stored, must(tlog.StoredHashes(int64(n), []byte(record), reader))...)
		hashes, tree := proof(fmt.Sprintf("proof.%d", n+1), 2)
		check(tlog.CheckRecord(hashes, tree.N, tree.Hash, int64(n), tlog.RecordHash([]byte(record))))
	}
	tree, old := open(read("checkpoint")), open(read("old"))
	if must(tlog.TreeHash(tree.N, reader)) != tree.Hash {
		panic("another root")
	}
	hashes, _ := proof("growth", 1)
	check(tlog.CheckTree(hashes, tree.N, tree.Hash, old.N, old.Hash))
	fmt.Println(tree.N)
}
