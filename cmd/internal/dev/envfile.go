package dev

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

const envHeader = "# Written by `hookonce dev`, which removes this file when it stops.\n"

// WriteEnvFile writes the variables in the form that both a shell and dotenv libraries read. The file appears whole.
func WriteEnvFile(path string, variables map[string]string) error {
	text := []byte(envHeader)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		text = fmt.Appendf(text, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`))
	}
	return replaceFile(path, text)
}

// RemoveEnvFile removes what WriteEnvFile wrote, and refuses any other file, since other tools' --env-file names an input.
func RemoveEnvFile(path string) error {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(text) > 0 && !bytes.HasPrefix(text, []byte(envHeader)):
		return fmt.Errorf("%s exists and dev did not write it; dev writes its addresses to this file, so name a new one", path)
	default:
		return os.Remove(path)
	}
}
