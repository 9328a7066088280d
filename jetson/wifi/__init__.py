"""The Linux radios: nl80211, wpa_supplicant, monitor mode and captures."""
